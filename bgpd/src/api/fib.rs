use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// `GET fib`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fib {
    /// False under `[fib] install = false`.
    pub install: bool,
    pub routes: Vec<FibRoute>,
    /// As the kernel has them now.
    pub groups: Vec<FibGroup>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FibRoute {
    pub prefix: IpNet,
    pub state: FibState,
    /// The kernel's ID of its nexthop group.
    pub group: Option<u32>,
    /// Why it is not in use.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FibState {
    Installed,
    /// Another program's route to the prefix wins.
    Shadowed,
    /// An earlier run left it, and it forwards until BGP has converged.
    Stale,
    /// The kernel does not have it. It is tried again.
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FibGroup {
    pub id: u32,
    /// Only a resilient group has them.
    pub buckets: Option<u16>,
    pub members: Vec<FibMember>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FibMember {
    pub next_hop: IpAddr,
    pub interface: Option<String>,
    /// From 1 to 256.
    pub weight: u16,
}

/// The query of `GET fib` and `GET explain`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PrefixFilter {
    /// Only this prefix; or, for an address, the longest that holds it.
    pub prefix: Option<String>,
}
