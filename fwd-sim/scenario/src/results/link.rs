//! What one direction of one link carried.

use serde::{Deserialize, Serialize};

use crate::topology::{Channel, Topology};

/// One direction of one link. Make it with [`LinkResult::new`], then fill in what was measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkResult {
    pub from: String,
    pub to: String,
    /// The sender's port, which tells parallel links apart.
    pub port: u32,
    /// Whether both ends are switches. Only such links count in `max_link_load`.
    pub fabric: bool,
    /// The scenario's rate, unscaled; if events change it, its mean while up after the warm-up.
    pub rate_bps: u64,
    /// The traffic offered after the warm-up ÷ what the link could carry in that time.
    pub load: f64,
    pub dropped_packets: u64,
}

impl LinkResult {
    pub fn new(topology: &Topology, channel: Channel) -> LinkResult {
        let link = &topology[channel.link()];
        LinkResult {
            from: topology[topology.sender(channel)].name.clone(),
            to: topology[topology.receiver(channel)].name.clone(),
            port: link.ports[channel.side()],
            fabric: topology.is_fabric(channel.link()),
            rate_bps: link.rate.bits_per_second(),
            ..LinkResult::default()
        }
    }
}
