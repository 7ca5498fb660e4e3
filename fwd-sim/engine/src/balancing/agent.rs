//! For schemes in which leaves do more than pick a port: they tag, hold and answer packets.

use super::tables::LOCAL;
use super::{Balancer, Tables};
use crate::network::DataPlane;
use crate::packet::{FlowId, Packet, PortId, peer};
use crate::random::Random;
use crate::wiring::Wiring;

/// What an agent may use.
pub(crate) struct Leaves<'a> {
    pub(crate) plane: &'a mut DataPlane,
    pub(crate) tables: &'a Tables,
    pub(crate) wiring: &'a Wiring,
    pub(crate) random: &'a mut Random,
    /// New packets, each with the switch that sends it.
    pub(crate) outbox: Vec<(u32, Packet)>,
}

pub(crate) trait LeafAgent {
    /// A packet from a NIC is about to leave its first switch for another.
    fn on_entry(&mut self, at: &mut Leaves, ingress: PortId, packet: &mut Packet);

    /// A packet has come to its last switch from another. The agent must forward, hold or use it.
    fn on_exit(&mut self, at: &mut Leaves, ingress: PortId, packet: Packet);

    /// Handles `Event::LeafTimer`.
    fn on_timer(&mut self, at: &mut Leaves, flow: FlowId);

    /// The packets that it holds, each with the port that it came in by.
    fn held(&self) -> Vec<(PortId, Packet)>;
}

impl Balancer {
    /// Shows a packet at a switch to the agent. False if the agent has taken it.
    #[inline]
    pub(crate) fn intercept(
        &mut self,
        plane: &mut DataPlane,
        wiring: &Wiring,
        ingress: PortId,
        packet: &mut Packet,
    ) -> bool {
        if self.agent.is_none() {
            return true;
        }
        let is_first = wiring.nic(peer(ingress)).is_some();
        let is_last = self
            .tables
            .entry(wiring.node(ingress).0, packet.destination)
            == LOCAL;
        match (is_first, is_last) {
            (true, false) => self.with_agent(plane, wiring, |agent, at| {
                agent.on_entry(at, ingress, packet)
            }),
            (false, true) => self.with_agent(plane, wiring, |agent, at| {
                agent.on_exit(at, ingress, *packet)
            }),
            _ => {}
        }
        is_first || !is_last
    }

    #[inline(never)]
    pub(crate) fn with_agent(
        &mut self,
        plane: &mut DataPlane,
        wiring: &Wiring,
        act: impl FnOnce(&mut dyn LeafAgent, &mut Leaves),
    ) {
        let Some(agent) = &mut self.agent else {
            return;
        };
        let mut at = Leaves {
            plane,
            tables: &self.tables,
            wiring,
            random: &mut self.random,
            outbox: Vec::new(),
        };
        act(agent.as_mut(), &mut at);
        for (switch, packet) in at.outbox {
            if let Some(port) = self.route(&plane.net, switch, &packet) {
                plane.net.ledger.injected_bytes += packet.bytes();
                plane.originate(port, packet);
            }
        }
    }

    pub(crate) fn held(&self) -> Vec<(PortId, Packet)> {
        self.agent
            .as_ref()
            .map(|agent| agent.held())
            .unwrap_or_default()
    }
}
