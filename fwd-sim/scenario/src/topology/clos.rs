//! Lays out a folded Clos fabric of any depth.

use glbd_types::{Rate, Span};

use super::{NodeIndex, Topology, TopologyBuilder};
use crate::limits;

/// A Clos fabric, as counts.
#[derive(Clone, Debug)]
pub(crate) struct Clos {
    /// In each pod.
    pub(crate) leaves: u32,
    /// On each leaf.
    pub(crate) hosts: u32,
    /// Consecutive hosts are dealt to this many leaves in turn. It divides `leaves`.
    pub(crate) rails: u32,
    pub(crate) host_rate: Rate,
    pub(crate) host_delay: Span,
    /// From the spines up.
    pub(crate) tiers: Vec<Tier>,
}

/// One tier above the leaves, and its links to the tier below.
#[derive(Clone, Debug)]
pub(crate) struct Tier {
    /// How many groups of the tier below one group of this tier joins.
    pub(crate) groups: u32,
    /// In each group.
    pub(crate) switches: u32,
    /// Whether each switch meets one switch of each group below, and not all.
    pub(crate) planes: bool,
    pub(crate) parallel: u32,
    pub(crate) rate: Rate,
    pub(crate) delay: Span,
}

/// `leaf3`, `spine3`, `super3`, `core3`, `tier5-3`; and `host3` for tier 0.
pub(crate) fn node_name(tier: u8, number: usize) -> String {
    match ["host", "leaf", "spine", "super", "core"].get(usize::from(tier)) {
        Some(stem) => format!("{stem}{number}"),
        None => format!("tier{tier}-{number}"),
    }
}

impl Clos {
    /// The switches in one group of the tier below `tiers[level]`.
    pub(crate) fn width_below(&self, level: usize) -> u32 {
        level
            .checked_sub(1)
            .map_or(self.leaves, |below| self.tiers[below].switches)
    }

    /// The links from one switch of the tier below up to `tiers[level]`.
    pub(crate) fn uplinks(&self, level: usize) -> u64 {
        let tier = &self.tiers[level];
        let planes = if tier.planes {
            self.width_below(level)
        } else {
            1
        };
        u64::from(tier.switches / planes) * u64::from(tier.parallel)
    }

    /// What one switch of the tier below `tiers[level]` can receive from below, in bits a second.
    pub(crate) fn capacity_below(&self, level: usize) -> f64 {
        let Some(level) = level.checked_sub(1) else {
            return f64::from(self.hosts) * self.host_rate.bits_per_second() as f64;
        };
        let tier = &self.tiers[level];
        let links = self.count_below(level) as f64 * self.uplinks(level) as f64;
        links / self.count_below(level + 1) as f64 * tier.rate.bits_per_second() as f64
    }

    /// All the switches of the tier below `tiers[level]`.
    fn count_below(&self, level: usize) -> u64 {
        let groups = self.tiers[level..]
            .iter()
            .map(|tier| u64::from(tier.groups));
        groups.fold(self.width_below(level).into(), u64::saturating_mul)
    }

    pub(crate) fn build(&self) -> Result<Topology, String> {
        limits::check("tiers", self.tiers.len() as u64 + 1, limits::TIERS)?;
        let levels = 0..self.tiers.len();
        let counts: Vec<u64> = (0..=levels.end)
            .map(|level| self.count_below(level))
            .collect();
        let hosts = counts[0].saturating_mul(self.hosts.into());
        let links = levels.map(|level| counts[level].saturating_mul(self.uplinks(level)));
        let switches = counts.iter().copied().fold(0, u64::saturating_add);
        limits::check_fabric(hosts, switches, links.fold(hosts, u64::saturating_add))?;

        let mut builder = TopologyBuilder::default();
        let mut add_tier = |tier: u8, count: u64| -> Vec<NodeIndex> {
            let numbers = 1..=count as usize;
            numbers
                .map(|number| builder.node(node_name(tier, number), tier))
                .collect()
        };
        let hosts = add_tier(0, hosts);
        let switches: Vec<_> = (1..)
            .zip(counts)
            .map(|(tier, n)| add_tier(tier, n))
            .collect();

        let (rails, per_stripe) = (self.rails as usize, (self.rails * self.hosts) as usize);
        for (index, &host) in hosts.iter().enumerate() {
            let leaf = switches[0][index / per_stripe * rails + index % rails];
            builder.link([host, leaf], self.host_rate, self.host_delay);
        }
        for (level, tier) in self.tiers.iter().enumerate() {
            let below = switches[level].chunks(self.width_below(level) as usize);
            let above: Vec<_> = switches[level + 1].chunks(tier.switches as usize).collect();
            for (group, lower) in below.enumerate() {
                tier.join(lower, above[group / tier.groups as usize], &mut builder);
            }
        }
        builder.build_clos().map_err(|error| error.to_string())
    }
}

impl Tier {
    fn join(&self, lower: &[NodeIndex], upper: &[NodeIndex], builder: &mut TopologyBuilder) {
        let plane_width = upper.len() / lower.len();
        for (position, &below) in lower.iter().enumerate() {
            let met = match self.planes {
                true => &upper[position * plane_width..][..plane_width],
                false => upper,
            };
            for &above in met {
                for _ in 0..self.parallel {
                    builder.link([below, above], self.rate, self.delay);
                }
            }
        }
    }
}
