//! Brings what the next events need into the cache.
//!
//! On a large fabric most of an event's time is spent waiting for memory, one miss after another.
//! Reading ahead for a whole nanosecond's events lets those misses overlap. It changes nothing.

use std::hint::black_box;

use super::Simulation;
use crate::event::Event;

/// With fewer events than this there is nothing to overlap.
const WORTHWHILE: usize = 4;

impl Simulation<'_> {
    #[inline(never)]
    pub(super) fn warm_cache(&self) {
        let net = &self.plane.net;
        let events = net.calendar.this_nanosecond();
        if events.len() < WORTHWHILE {
            return;
        }
        let mut read = 0;
        for event in events {
            match *event {
                Event::Arrival(port, ref packet) if self.wiring.nic(port).is_some() => {
                    read ^= net.port(port).delay ^ self.hosts.touch(packet.flow);
                }
                Event::Arrival(port, ref packet) if !packet.is_routing() => {
                    let egress = self
                        .balancer
                        .tables
                        .likely_port(self.wiring.owners[port as usize], packet);
                    read ^= net.port(egress).delay;
                }
                Event::PortReady(port) => read ^= net.port(port).delay ^ net.touch_queue(port),
                _ => {}
            }
        }
        black_box(read);
    }
}
