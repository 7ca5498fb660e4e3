//! A NIC's ready flows, which it serves in turn, a packet at a time.

use std::collections::VecDeque;

use crate::packet::{Class, FlowId};

#[derive(Default)]
#[repr(C)]
pub(super) struct Nic {
    /// The classes that have ready flows.
    ready: u8,
    last_class: Class,
    pub(super) is_stuck: bool,
    /// Whether a `PullTimer` is on the calendar.
    pub(super) is_pacing_pulls: bool,
    /// The flows whose reorder buffers are full.
    pub(super) full_buffers: u32,
    rings: [VecDeque<FlowId>; 8],
    /// The flows that may have a pull to send.
    pub(super) pulling: VecDeque<FlowId>,
}

impl Nic {
    #[inline]
    pub(super) fn push(&mut self, class: Class, flow: FlowId) {
        self.rings[usize::from(class & 7)].push_back(flow);
        self.ready |= 1 << class;
    }

    #[inline]
    pub(super) fn has_ready(&self, blocked: u8) -> bool {
        self.ready & !blocked != 0
    }

    /// Classes take turns, and so do the flows within one.
    #[inline]
    pub(super) fn pop(&mut self, blocked: u8) -> Option<FlowId> {
        let after = u32::from(self.last_class) + 1;
        let open = (self.ready & !blocked).rotate_right(after);
        if open == 0 {
            return None;
        }
        self.last_class = ((after + open.trailing_zeros()) % 8) as Class;
        let ring = &mut self.rings[usize::from(self.last_class & 7)];
        if ring.len() == 1 {
            self.ready &= !(1 << self.last_class);
        }
        ring.pop_front()
    }
}
