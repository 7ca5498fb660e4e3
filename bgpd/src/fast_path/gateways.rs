use std::collections::HashMap;
use std::net::IpAddr;

use glbd_kernel::{Gateway, Netlink, Nexthop, NexthopId, Target};
use glbd_types::Path;

/// The kernel's nexthop objects for single routers, which groups share. Refusals and lookups are
/// remembered until the next audit, so that they cost nothing at each change of weights.
pub(super) struct Gateways {
    protocol: u8,
    ids: HashMap<Gateway, Result<NexthopId, String>>,
    /// The first hop to each next hop that is not on one of our links.
    first_hops: HashMap<IpAddr, Option<Gateway>>,
    /// Those made since the caller last emptied this.
    pub(super) made: Vec<NexthopId>,
}

impl Gateways {
    pub(super) fn new(protocol: u8) -> Gateways {
        Gateways {
            protocol,
            ids: HashMap::new(),
            first_hops: HashMap::new(),
            made: Vec::new(),
        }
    }

    /// Takes over an earlier run's.
    pub(super) fn adopt(&mut self, gateway: Gateway, id: NexthopId) {
        self.ids.insert(gateway, Ok(id));
    }

    fn gateway(&self, path: &Path) -> Option<Gateway> {
        let address = path.next_hop;
        match path.link {
            Some(link) => Some(Gateway {
                link: link.0,
                address,
            }),
            None => *self.first_hops.get(&address)?,
        }
    }

    pub(super) fn id(&self, path: &Path) -> Option<NexthopId> {
        self.ids.get(&self.gateway(path)?)?.as_ref().ok().copied()
    }

    /// Finds or makes the object that a path's packets go to.
    pub(super) fn provide(
        &mut self,
        netlink: &mut Netlink,
        path: &Path,
    ) -> Result<(Gateway, NexthopId), String> {
        let next_hop = path.next_hop;
        if path.link.is_none() {
            let resolve = || netlink.resolve(next_hop);
            self.first_hops.entry(next_hop).or_insert_with(resolve);
        }
        let unreachable = || format!("the kernel has no route to next hop {next_hop}");
        let gateway = self.gateway(path).ok_or_else(unreachable)?;
        let id = self.ids.entry(gateway).or_insert_with(|| {
            // A first hop is the kernel's own word. A neighbour's is for the kernel to check.
            let added = match path.link {
                Some(_) => netlink.add_gateway(self.protocol, gateway),
                None => netlink.add_onlink_gateway(self.protocol, gateway),
            };
            self.made.extend(added.as_ref().ok());
            added.map_err(|error| format!("next hop {next_hop}: {error}"))
        });
        Ok((gateway, id.clone()?))
    }

    /// One of the kernel's refusals since the last audit.
    pub(super) fn refusal(&self) -> Option<&String> {
        self.ids.values().filter_map(|id| id.as_ref().err()).min()
    }

    /// Forgets those that the kernel no longer has as we made them, and all that was remembered.
    /// True if it forgot any.
    pub(super) fn audit(&mut self, present: &HashMap<NexthopId, Nexthop>) -> bool {
        self.first_hops.clear();
        let known = self.ids.len();
        self.ids.retain(|&gateway, id| {
            let found = id.as_ref().ok().and_then(|id| present.get(id));
            found.is_some_and(|nexthop| nexthop.target == Target::Gateway(gateway))
        });
        self.ids.len() < known
    }
}
