//! Dynamic load balancing as switch chips do it: the best local port, by bands of quality.

use glbd_scenario::{DlbSettings, Scenario};

use crate::balancing::{Junction, PathChoice};
use crate::calendar::{Picos, picos};
use crate::network::Network;
use crate::packet::PortId;
use crate::wiring::Wiring;

struct Meter {
    port: PortId,
    sent_bytes: u64,
    /// Both are smoothed, and run from 0 to 1.
    load: f64,
    queue: f64,
}

pub(super) struct Dlb {
    settings: DlbSettings,
    /// For the ports between switches.
    meters: Vec<Meter>,
    /// For every port, from 1 (worst) up.
    bands: Vec<u8>,
}

impl Dlb {
    pub(super) fn new(scenario: &Scenario, wiring: &Wiring) -> Dlb {
        let topology = &scenario.topology;
        let fabric = topology
            .channels()
            .filter(|channel| topology.is_fabric(channel.link()));
        let meter = |port| Meter {
            port,
            sent_bytes: 0,
            load: 0.0,
            queue: 0.0,
        };
        Dlb {
            settings: scenario.balancing.dlb,
            meters: fabric.map(|channel| meter(channel.0)).collect(),
            bands: vec![0; wiring.ports().len()],
        }
    }

    /// A chip sees its own port fail at once.
    #[inline]
    fn quality(&self, net: &Network, port: PortId) -> u8 {
        if net.port(port).up {
            self.bands[port as usize]
        } else {
            0
        }
    }
}

impl PathChoice for Dlb {
    fn choose(&mut self, at: &mut Junction) -> usize {
        let net = at.net;
        at.best_by(|port| self.quality(net, port))
    }

    fn keeps(&mut self, at: &mut Junction, member: usize) -> bool {
        let quality = |port| self.quality(at.net, port);
        let current = quality(at.group.port(member));
        let is_much_better =
            |port| quality(port).saturating_sub(current) >= self.settings.move_margin;
        let moves = at.random.chance(self.settings.move_probability)
            && at.group.ports().any(is_much_better);
        current > 0 && !moves
    }

    fn sample(&mut self, net: &Network) -> Option<Picos> {
        let DlbSettings {
            bands,
            smoothing,
            queue_weight,
            ..
        } = self.settings;
        let (interval, queue_scale) = (
            picos(self.settings.interval),
            picos(self.settings.queue_scale),
        );
        for meter in &mut self.meters {
            let port = net.port(meter.port);
            let sent =
                port.sent_bytes() - std::mem::replace(&mut meter.sent_bytes, port.sent_bytes());
            let load = port.byte_time.of(sent) as f64 / interval as f64;
            // Never clipped, or all long queues would look alike.
            let backlog = port.byte_time.of(port.queued_bytes) as f64;
            let queue = backlog / (backlog + queue_scale as f64);
            meter.load += smoothing * (load.min(1.0) - meter.load);
            meter.queue += smoothing * (queue - meter.queue);
            let congestion = meter.load + queue_weight * (meter.queue - meter.load);
            self.bands[meter.port as usize] =
                bands - ((congestion * f64::from(bands)) as u8).min(bands - 1);
        }
        Some(interval)
    }
}
