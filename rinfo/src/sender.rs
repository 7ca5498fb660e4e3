//! Decides when our own report goes out.

use std::time::Duration;

use glbd_types::{RouterId, Span, Time};

use crate::{Record, RouterInfoSettings};

/// A change goes out this many times, a tick apart, so that one loss does not hide a failed link
/// until the next refresh.
const COPIES_OF_A_CHANGE: u8 = 3;
const TICKS_PER_REFRESH: u32 = 128;
const LONGEST_DEFAULT_REFRESH: Duration = Duration::from_secs(1);
const REPORTS_PER_TICK: u32 = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Sender {
    /// Ascending by neighbour.
    records: Vec<Record>,
    tick: Duration,
    refresh: Duration,
    min_interval: Duration,
    last_sent: Option<Time>,
    copies_left: u8,
}

impl Sender {
    pub(crate) fn set_pace(&mut self, settings: &RouterInfoSettings, tick: Duration) {
        self.tick = tick;
        self.min_interval = settings
            .min_interval
            .map_or(tick / REPORTS_PER_TICK, Span::duration);
        let default = (tick * TICKS_PER_REFRESH)
            .min(LONGEST_DEFAULT_REFRESH)
            .max(self.min_interval);
        let wanted = settings.refresh.map_or(default, Span::duration);
        let stated = settings.decode_refresh(settings.encode_refresh(wanted));
        self.refresh = stated.map_or(wanted, |stated| stated.min(wanted));
        // Receivers time their expiry by the interval that we last stated.
        self.send_soon();
    }

    pub(crate) fn refresh(&self) -> Duration {
        self.refresh
    }

    pub(crate) fn send_soon(&mut self) {
        self.copies_left = COPIES_OF_A_CHANGE;
    }

    pub(crate) fn set(&mut self, record: Record) {
        match self.position(record.neighbor) {
            Ok(at) if self.records[at] == record => return,
            Ok(at) => self.records[at] = record,
            Err(at) => self.records.insert(at, record),
        }
        self.send_soon();
    }

    pub(crate) fn remove(&mut self, neighbor: RouterId) {
        if let Ok(at) = self.position(neighbor) {
            self.records.remove(at);
        }
    }

    fn position(&self, neighbor: RouterId) -> Result<usize, usize> {
        self.records
            .binary_search_by_key(&neighbor, |record| record.neighbor)
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let wait = match self.copies_left {
            COPIES_OF_A_CHANGE => self.min_interval,
            0 => self.refresh,
            _ => self.tick.min(self.refresh).max(self.min_interval),
        };
        (!self.records.is_empty()).then(|| self.last_sent.map_or(Time::ZERO, |last| last + wait))
    }

    /// The records to send, if it is time.
    pub(crate) fn take_due(&mut self, now: Time) -> Option<&[Record]> {
        if self.deadline()? > now {
            return None;
        }
        self.last_sent = Some(now);
        self.copies_left = self.copies_left.saturating_sub(1);
        Some(&self.records)
    }
}
