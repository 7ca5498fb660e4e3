//! The kernels' own counters.

use std::fs;

use anyhow::{Context, Result};
use glbd_kernel::Netlink;

use crate::fabric::{Fabric, port_of};
use crate::host::Namespace;

/// What a port's shaper has seen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PortCount {
    /// Sent, dropped or waiting.
    pub(super) offered_bytes: u64,
    pub(super) dropped_packets: u64,
    pub(super) queued_bytes: u64,
}

pub(super) struct Counters {
    nodes: Vec<(Namespace, Netlink)>,
    ports: Vec<PortCount>,
    /// The kernel counts drops in packets. Only test packets are dropped, and all have this size.
    packet_size: u64,
}

impl Counters {
    pub(super) fn open(fabric: &Fabric) -> Result<Counters> {
        let open = |node: &Namespace| Ok((node.clone(), node.within(|| Ok(Netlink::open()?))?));
        let nodes = fabric.plan.nodes().map(|node| open(fabric.node(node)));
        Ok(Counters {
            nodes: nodes.collect::<Result<_>>()?,
            ports: vec![PortCount::default(); fabric.plan.topology().channels().len()],
            packet_size: fabric.plan.packet_size() as u64,
        })
    }

    pub(super) fn read(&mut self) -> Result<()> {
        for (_, netlink) in &mut self.nodes {
            netlink.qdiscs(|qdisc| {
                let port = port_of(qdisc.link).filter(|_| qdisc.root && qdisc.rate.is_some());
                let Some(count) = port.and_then(|port| self.ports.get_mut(port.index())) else {
                    return;
                };
                count.dropped_packets = qdisc.dropped_packets.into();
                count.queued_bytes = qdisc.queued_bytes.into();
                let unsent = count.dropped_packets * self.packet_size + count.queued_bytes;
                // A link that goes down forgets its queue, but that was offered all the same.
                count.offered_bytes = count.offered_bytes.max(qdisc.sent_bytes + unsent);
            })?;
        }
        Ok(())
    }

    /// For each channel, as last read.
    pub(super) fn ports(&self) -> &[PortCount] {
        &self.ports
    }

    /// How often a node passed on a packet. The routers' own packets never cross a node.
    pub(super) fn forwarded(&self) -> Result<u64> {
        let read = || {
            let text = fs::read_to_string("/proc/thread-self/net/snmp")?;
            ip_counter(&text, "ForwDatagrams").context("/proc/net/snmp lacks ForwDatagrams")
        };
        self.nodes.iter().map(|(node, _)| node.within(read)).sum()
    }
}

/// The file starts with a line of IP's counter names, and a line of their values.
fn ip_counter(snmp: &str, name: &str) -> Option<u64> {
    let mut rows = snmp.lines().map(str::split_whitespace);
    let column = rows.next()?.position(|heading| heading == name)?;
    rows.next()?.nth(column)?.parse().ok()
}
