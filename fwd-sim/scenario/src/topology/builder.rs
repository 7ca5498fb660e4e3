//! Makes a [`Topology`] from nodes and links in any order.

use std::collections::HashMap;

use glbd_types::{Rate, Span};

use super::{Link, LinkIndex, Node, NodeIndex, Topology, plan};
use crate::limits;
use crate::routing::Routes;

const UNNUMBERED: u32 = u32::MAX;

/// Why some nodes and links are not a fabric that can be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

/// Collects nodes and links. Its node indices mean nothing to the finished [`Topology`].
#[derive(Debug, Default)]
pub struct TopologyBuilder {
    nodes: Vec<Node>,
    links: Vec<Link>,
}

impl TopologyBuilder {
    /// Adds a host (tier 0), a leaf (tier 1), a spine (tier 2), or a switch higher up.
    pub fn node(&mut self, name: impl Into<String>, tier: u8) -> NodeIndex {
        self.numbered_node(name.into(), tier, UNNUMBERED)
    }

    pub(crate) fn numbered_node(&mut self, name: String, tier: u8, number: u32) -> NodeIndex {
        self.nodes.push(Node {
            name,
            tier,
            number,
            ports: Vec::new(),
        });
        NodeIndex(self.nodes.len() as u32 - 1)
    }

    /// Adds a link that is up. It keeps its index.
    pub fn link(&mut self, ends: [NodeIndex; 2], rate: Rate, delay: Span) -> LinkIndex {
        self.links.push(Link {
            ends,
            ports: [0; 2],
            rate,
            delay,
            loss: 0.0,
            up: true,
        });
        LinkIndex(self.links.len() as u32 - 1)
    }

    /// Checks the fabric, and gives it its addresses. Nodes keep their order within a tier.
    pub fn build(self) -> Result<Topology, TopologyError> {
        let mut topology = self.build_clos()?;
        if !is_folded_clos(&topology) {
            let switches = &topology.nodes[..topology.switch_count()];
            topology.routers = plan::routers(switches, &topology.links, false);
            topology.tiers_share_as = false;
        }
        Ok(topology)
    }

    /// For a fabric that is known to be a folded Clos.
    pub(super) fn build_clos(mut self) -> Result<Topology, TopologyError> {
        let hosts = self.nodes.iter().filter(|node| node.is_host()).count();
        let switches = self.nodes.len() - hosts;
        limits::check_fabric(hosts as u64, switches as u64, self.links.len() as u64)
            .map_err(TopologyError)?;
        self.sort_nodes();
        self.number_ports();
        let (switch_nodes, host_nodes) = self.nodes.split_at_mut(switches);
        for (node, place) in host_nodes.iter_mut().chain(switch_nodes).zip(0..) {
            if node.number == UNNUMBERED {
                node.number = place;
            }
        }
        self.check().map_err(TopologyError)?;

        let mut by_name = HashMap::with_capacity(self.nodes.len());
        for (node, index) in self.nodes.iter().zip(0..) {
            if by_name
                .insert(node.name.clone(), NodeIndex(index))
                .is_some()
            {
                return Err(TopologyError(format!("two nodes are named {}", node.name)));
            }
        }
        Ok(Topology {
            routers: plan::routers(&self.nodes[..switches], &self.links, true),
            nodes: self.nodes,
            links: self.links,
            by_name,
            tiers_share_as: true,
        })
    }

    fn sort_nodes(&mut self) {
        let mut sorted: Vec<_> = self.nodes.drain(..).enumerate().collect();
        sorted.sort_by_key(|(_, node)| (node.is_host(), node.tier));
        let mut new_index = vec![NodeIndex(0); sorted.len()];
        for ((old, node), new) in sorted.into_iter().zip(0..) {
            new_index[old] = NodeIndex(new);
            self.nodes.push(node);
        }
        for link in &mut self.links {
            link.ends = link.ends.map(|end| new_index[end.index()]);
            link.ends.sort_by_key(|end| self.nodes[end.index()].tier);
        }
    }

    fn number_ports(&mut self) {
        for (link, index) in self.links.iter_mut().zip(0..) {
            for channel in LinkIndex(index).channels() {
                let ports = &mut self.nodes[link.ends[channel.side()].index()].ports;
                link.ports[channel.side()] = ports.len() as u32;
                ports.push(channel);
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        for link in &self.links {
            let [lower, upper] = link.ends.map(|end| &self.nodes[end.index()]);
            let (a, b) = (&lower.name, &upper.name);
            if link.ends[0] == link.ends[1] {
                return Err(format!("a link joins {a} to itself"));
            }
            if upper.is_host() {
                return Err(format!(
                    "a link joins the hosts {a} and {b}, with no switch"
                ));
            }
            limits::check_rate(link.rate)
                .and(limits::check_delay(link.delay))
                .map_err(|cause| format!("the link between {a} and {b}: {cause}"))?;
        }
        for node in &self.nodes {
            let (name, ports) = (&node.name, node.ports.len());
            if node.is_host() && ports != 1 {
                return Err(format!(
                    "{name} has {ports} links, but a host runs no BGP and must have exactly one"
                ));
            }
            limits::check(&format!("ports on {name}"), ports as u64, limits::PORTS)?;
            limits::check("tiers", node.tier.into(), limits::TIERS)?;
        }
        Ok(())
    }
}

/// Whether links join only adjacent tiers, and every leaf reaches every other by going up and
/// then down.
fn is_folded_clos(topology: &Topology) -> bool {
    let joins_adjacent_tiers = |link: &Link| {
        let [lower, upper] = link.ends.map(|end| topology[end].tier);
        lower + 1 == upper
    };
    let leaves = || topology.switches().filter(|&node| topology[node].tier == 1);
    let mut routes = Routes::new(topology, &topology.links);
    topology.links.iter().all(joins_adjacent_tiers)
        && leaves().all(|to| {
            routes.aim_at(to);
            leaves().all(|from| routes.reaches(from))
        })
}
