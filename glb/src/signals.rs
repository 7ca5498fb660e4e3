//! What is known of each link that a group may depend on, and which groups do.

use std::collections::{BTreeMap, BTreeSet};

use glbd_types::{GroupId, LinkId, NeighborId, Rate, RouterId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Local(LinkId),
    /// A neighbour's link to a router.
    Remote(NeighborId, RouterId),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Reading {
    #[default]
    Unknown,
    Down,
    /// With a quality from 0 to 1.
    Up(f32),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Signal {
    pub(crate) reading: Reading,
    /// Zero where unknown, as it is for every remote link.
    pub(crate) capacity: Rate,
    pub(crate) groups: BTreeSet<GroupId>,
    /// Whether its link exists, or its record is fresh. If not, it goes with its last group.
    pub(crate) present: bool,
}

/// Where a signal is kept. Groups hold these, so that a tick needs no look-ups.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SignalId(u32);

#[derive(Clone, Debug, Default)]
pub(crate) struct Signals {
    ids: BTreeMap<Source, SignalId>,
    signals: Vec<Signal>,
    free: Vec<SignalId>,
}

impl Signals {
    pub(crate) fn get(&self, id: SignalId) -> &Signal {
        &self.signals[id.0 as usize]
    }

    pub(crate) fn entry(&mut self, source: Source) -> (SignalId, &mut Signal) {
        let id = *self.ids.entry(source).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.signals.push(Signal::default());
                SignalId(self.signals.len() as u32 - 1)
            })
        });
        (id, &mut self.signals[id.0 as usize])
    }

    pub(crate) fn subscribe(&mut self, source: Source, group: GroupId) -> SignalId {
        let (id, signal) = self.entry(source);
        signal.groups.insert(group);
        id
    }

    pub(crate) fn unsubscribe(&mut self, source: Source, group: GroupId) {
        self.entry(source).1.groups.remove(&group);
        self.release_if_unused(source);
    }

    pub(crate) fn retire(&mut self, source: Source) {
        self.entry(source).1.present = false;
        self.release_if_unused(source);
    }

    fn release_if_unused(&mut self, source: Source) {
        let (id, signal) = self.entry(source);
        if !signal.present && signal.groups.is_empty() {
            *signal = Signal::default();
            self.ids.remove(&source);
            self.free.push(id);
        }
    }
}
