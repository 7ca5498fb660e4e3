//! Passes changed routes to the sessions, and paces the changes that can wait.
//!
//! As n neighbours announce a table, each prefix's NNHN changes n times, and each change is news
//! to all n. Pacing lets those changes merge, so that the table is sent a few times and not n.

use std::time::Duration;

use glbd_types::Time;

use crate::Speaker;
use crate::rib::{Changed, Word};

/// The paced rate, for one prefix to one neighbour.
const TIME_PER_EXPORT: Duration = Duration::from_micros(2);
/// This much, which is 50,000 exports, goes at once.
const BURST: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Speaker {
    fn must_wait(&self, change: Changed) -> bool {
        change.can_wait()
            && self.shared.config.bgp.pacing
            && self.paced_until > self.shared.now + BURST
    }

    fn has_changed(&self, change: Changed) -> bool {
        !self.shared.rib.changed[change as usize].is_empty()
    }

    pub(super) fn paced_deadline(&self) -> Time {
        let waiting = Changed::ALL
            .into_iter()
            .any(|change| self.has_changed(change) && self.must_wait(change));
        if waiting {
            self.shared.now + (self.paced_until - (self.shared.now + BURST))
        } else {
            Time::MAX
        }
    }

    pub(crate) fn has_unqueued_exports(&self) -> bool {
        self.shared.exports_due
            || Changed::ALL
                .into_iter()
                .any(|change| self.has_changed(change))
    }

    pub(super) fn has_exports_to_queue(&self) -> bool {
        self.shared.exports_due
            || Changed::ALL
                .into_iter()
                .any(|change| self.has_changed(change) && !self.must_wait(change))
    }

    pub(super) fn queue_exports(&mut self) {
        let changed = Changed::ALL.map(|change| match self.must_wait(change) {
            true => Vec::new(),
            false => {
                std::iter::from_fn(|| self.shared.rib.changed[change as usize].pop()).collect()
            }
        });
        for neighbor in self.neighbors.iter_mut().flatten() {
            neighbor.queue_exports(&mut self.shared, &changed);
        }
        // A new session's table waits until selection has caught up.
        self.shared.exports_due &=
            !self.shared.rib.is_selected() && !self.shared.startup.is_deferring();
        self.charge(&changed);
    }

    fn charge(&mut self, changed: &[Vec<Word>; 4]) {
        let exports = Changed::ALL
            .into_iter()
            .filter(|change| change.can_wait())
            .map(|change| {
                let sessions = self
                    .neighbors
                    .iter()
                    .flatten()
                    .filter_map(|neighbor| neighbor.session.as_ref());
                let told = sessions
                    .filter(|session| session.advertised.rules.would_show(change))
                    .count() as u32;
                changed[change as usize]
                    .iter()
                    .map(|word| word.len())
                    .sum::<u32>()
                    .saturating_mul(told)
            });
        let now = self.shared.now;
        let until = self.paced_until.max(now) + TIME_PER_EXPORT * exports.max().unwrap_or(0);
        self.paced_until = until.min(now + BURST + LONGEST_WAIT);
    }
}
