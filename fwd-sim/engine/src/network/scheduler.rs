//! Which of a port's queues sends next: strict priority, then weights, within peak rates.

use glbd_scenario::QueuePolicy;

use super::{PerClass, Port};
use crate::calendar::Picos;
use crate::packet::{Class, PortId, classes_in};

#[derive(Clone, Default)]
struct Standing {
    /// The bytes that the queue is owed by its weight.
    credit: f64,
    /// When its peak rate next lets it send.
    allowed_at: Picos,
}

pub(super) struct Scheduler {
    standings: PerClass<Standing>,
    strict: u8,
    weights: [f64; 8],
    /// As a share of the port's rate.
    peaks: [f64; 8],
    full_packet: u64,
}

impl Scheduler {
    pub(super) fn new(
        policies: &[QueuePolicy; 8],
        ports: usize,
        classes: u8,
        full_packet: u64,
    ) -> Scheduler {
        Scheduler {
            standings: PerClass::new(ports, classes),
            strict: super::mask(policies, |policy| policy.strict),
            weights: policies.map(|policy| f64::from(policy.weight)),
            peaks: policies.map(|policy| policy.peak),
            full_packet,
        }
    }

    /// Those of `classes` that are within their peak rates; if none is, when one will be.
    #[inline]
    pub(super) fn within_peak(
        &self,
        id: PortId,
        port: &Port,
        classes: u8,
        now: Picos,
    ) -> Result<u8, Picos> {
        let (mut allowed, mut soonest) = (classes, Picos::MAX);
        for class in classes_in(classes & port.shaped) {
            let allowed_at = self.standings[(id, class)].allowed_at;
            if allowed_at > now {
                allowed &= !(1 << class);
                soonest = soonest.min(allowed_at);
            }
        }
        if allowed == 0 {
            Err(soonest)
        } else {
            Ok(allowed)
        }
    }

    /// `rivals` must not be empty.
    #[inline]
    pub(super) fn choose(&self, id: PortId, rivals: u8) -> Class {
        if rivals.is_power_of_two() {
            return rivals.ilog2() as Class;
        }
        if let Some(highest) = (rivals & self.strict).checked_ilog2() {
            return highest as Class;
        }
        let credit = |class: &Class| self.standings[(id, *class)].credit;
        let richest = classes_in(rivals).max_by(|a, b| credit(a).total_cmp(&credit(b)));
        richest.unwrap_or_default()
    }

    #[inline]
    pub(super) fn charge(
        &mut self,
        id: PortId,
        port: &Port,
        rivals: u8,
        class: Class,
        bytes: u64,
        now: Picos,
    ) {
        if !rivals.is_power_of_two() && rivals & self.strict == 0 {
            let weight = |class: Class| self.weights[usize::from(class)];
            let total: f64 = classes_in(rivals).map(weight).sum();
            for rival in classes_in(rivals) {
                self.standings[(id, rival)].credit += bytes as f64 * weight(rival) / total;
            }
            self.standings[(id, class)].credit -= bytes as f64;
        }
        if port.shaped >> class & 1 == 1 {
            // Waiting behind another queue's packet must not cost this one any of its rate.
            let earliest = now.saturating_sub(port.byte_time.of(self.full_packet));
            let gap = port.byte_time.of(bytes) as f64 / self.peaks[usize::from(class)];
            let standing = &mut self.standings[(id, class)];
            standing.allowed_at = standing.allowed_at.max(earliest) + gap as Picos;
        }
    }
}
