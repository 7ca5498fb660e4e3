//! The BGP stacks that can run at a node: finding each, writing its config, and starting it.

mod bird;
mod frr;
mod glbd;
mod gobgp;
mod openbgpd;
mod process;

use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::{env, fmt};

use anyhow::{Result, bail};
use glbd_router::GlbSettings;
use glbd_types::RouterId;
use ipnet::IpNet;

use crate::host::{find_program, run_program};
pub(crate) use process::{Router, client};

/// What one router is to do, whatever its stack.
#[derive(Clone, Debug)]
pub(crate) struct RouterPlan {
    pub(crate) name: String,
    pub(crate) asn: u32,
    pub(crate) id: RouterId,
    pub(crate) networks: Vec<IpNet>,
    /// The interfaces whose subnets it announces too. Only glbd follows this.
    pub(crate) connected: Vec<String>,
    pub(crate) sessions: Vec<Session>,
    /// Whether it sends next-next hops, if its stack can.
    pub(crate) nnhn: bool,
    /// Whether glbd keeps to the drafts, where by default it makes allowances for other stacks.
    pub(crate) strict: bool,
    pub(crate) glb: GlbSettings,
    /// Whether the lab sets the kernel's forwarding and hashing itself.
    pub(crate) managed_kernel: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Session {
    pub(crate) interface: String,
    /// The neighbour's address. With a link-local one the session is unnumbered.
    pub(crate) address: IpAddr,
    pub(crate) asn: u32,
}

impl Session {
    /// With whoever answers on an interface. That is enough for glbd, but not for every stack.
    pub(crate) fn discovered(interface: String) -> Session {
        let any_link_local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0);
        Session {
            interface,
            address: any_link_local.into(),
            asn: 0,
        }
    }

    pub(crate) fn is_unnumbered(&self) -> bool {
        matches!(self.address, IpAddr::V6(address) if address.is_unicast_link_local())
    }

    /// A numbered session carries its own address family, and an unnumbered one both.
    fn carries(&self, family: Family) -> bool {
        self.is_unnumbered() || Family::of(self.address) == family
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    V4,
    V6,
}

impl Family {
    pub(crate) const BOTH: [Family; 2] = [Family::V4, Family::V6];

    pub(crate) fn of(address: IpAddr) -> Family {
        match address {
            IpAddr::V4(_) => Family::V4,
            IpAddr::V6(_) => Family::V6,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Family::V4 => "ipv4",
            Family::V6 => "ipv6",
        })
    }
}

impl RouterPlan {
    fn networks_of(&self, family: Family) -> impl Iterator<Item = &IpNet> {
        let in_family = move |network: &&IpNet| Family::of(network.addr()) == family;
        self.networks.iter().filter(in_family)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Glbd,
    Frr,
    Bird,
    GoBgp,
    OpenBgpd,
}

impl Kind {
    /// Each with its name on the command line, and its makers' spelling.
    const NAMES: [(Kind, &str, &str); 5] = [
        (Kind::Glbd, "glbd", "glbd"),
        (Kind::Frr, "frr", "FRR"),
        (Kind::Bird, "bird", "BIRD"),
        (Kind::GoBgp, "gobgp", "GoBGP"),
        (Kind::OpenBgpd, "openbgpd", "OpenBGPD"),
    ];

    /// Whether it puts its routes in the kernel. Debian's OpenBGPD is built without that. GoBGP
    /// would need FRR's zebra, and 3.10 crashes on the messages of FRR 8.4.
    pub(crate) fn forwards(self) -> bool {
        !matches!(self, Kind::GoBgp | Kind::OpenBgpd)
    }

    /// Whether it finds an unnumbered neighbour by itself.
    pub(crate) fn discovers_neighbors(self) -> bool {
        matches!(self, Kind::Glbd | Kind::Frr)
    }

    pub(crate) fn can_be_unnumbered(self) -> bool {
        self != Kind::OpenBgpd
    }

    pub(crate) fn config_name(self) -> &'static str {
        match self {
            Kind::Glbd => "glbd.toml",
            Kind::Frr => "frr.conf",
            Kind::Bird => "bird.conf",
            Kind::GoBgp => "gobgpd.toml",
            Kind::OpenBgpd => "bgpd.conf",
        }
    }

    /// Where its daemon may be, in order of preference.
    fn candidates(self) -> Vec<PathBuf> {
        let peers = env::var_os("GLBD_PEERS").unwrap_or_else(|| "/opt/glbd-peers".into());
        let unpacked = |name| std::path::absolute(Path::new(&peers).join("bin").join(name)).ok();
        let installed = |name| find_program(name).ok();
        let places = match self {
            Kind::Glbd => vec![installed("glbd")],
            Kind::Frr => vec![
                unpacked("bgpd"),
                installed("/usr/lib/frr/bgpd"),
                installed("/usr/libexec/frr/bgpd"),
            ],
            Kind::Bird => vec![unpacked("bird"), installed("bird")],
            Kind::GoBgp => vec![installed("gobgpd")],
            Kind::OpenBgpd => vec![installed("bgpctl").map(|path| path.with_file_name("bgpd"))],
        };
        places.into_iter().flatten().collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Kind::NAMES[*self as usize].2)
    }
}

/// A stack as the user names it: `frr`, or with a major version, `frr8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stack {
    pub(crate) kind: Kind,
    pub(crate) major: Option<u32>,
}

impl Stack {
    pub(crate) const GLBD: Stack = Stack::any(Kind::Glbd);

    const fn any(kind: Kind) -> Stack {
        Stack { kind, major: None }
    }

    /// FRR is the only other stack that can, and 8.4 cannot.
    pub(crate) fn sends_nnhn(self) -> bool {
        match self.kind {
            Kind::Frr => self.major.is_none_or(|major| major >= 10),
            kind => kind == Kind::Glbd,
        }
    }

    pub(crate) fn config(self, plan: &RouterPlan) -> String {
        match self.kind {
            Kind::Glbd => glbd::config(plan),
            Kind::Frr => frr::config(plan, plan.nnhn && self.sends_nnhn()),
            Kind::Bird => bird::config(plan),
            Kind::GoBgp => gobgp::config(plan),
            Kind::OpenBgpd => openbgpd::config(plan),
        }
    }

    /// Finds it on this machine.
    pub(crate) fn locate(self) -> Result<Installed> {
        let mut others = String::new();
        for daemon in self.kind.candidates() {
            let Some(version) = version_of(&daemon, self.kind) else {
                continue;
            };
            let major = version.split('.').next().and_then(|n| n.parse().ok());
            if self.major.is_none() || self.major == major {
                return Ok(Installed {
                    stack: Stack { major, ..self },
                    version,
                    daemon,
                });
            }
            others += &format!("; {} is version {version}", daemon.display());
        }
        match self.kind {
            Kind::Glbd => bail!("cannot find `glbd` beside glb-lab or in PATH{others}"),
            _ => bail!("{self} is neither installed nor in $GLBD_PEERS/bin{others}"),
        }
    }
}

fn version_of(daemon: &Path, kind: Kind) -> Option<String> {
    let option = match kind {
        Kind::OpenBgpd => "-V",
        _ => "--version",
    };
    let text = run_program(Command::new(daemon).arg(option)).ok()?;
    let mut words = text
        .split_whitespace()
        .map(|word| word.trim_start_matches('v'));
    let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(version.to_owned())
}

impl FromStr for Stack {
    type Err = String;

    fn from_str(text: &str) -> Result<Stack, String> {
        let text = text.trim().to_lowercase();
        let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let known = Kind::NAMES.iter().find(|(_, known, _)| *known == name);
        let (kind, ..) = *known.ok_or_else(|| {
            let names = Kind::NAMES.map(|(_, name, _)| name).join(", ");
            format!(
                "`{text}` is not a stack: use {names}, or one with its major version, like frr8"
            )
        })?;
        let digits = Some(&text[name.len()..]).filter(|digits| !digits.is_empty());
        let major = digits.map(str::parse).transpose();
        let major = major.map_err(|_| format!("`{text}` has no possible version"))?;
        Ok(Stack { kind, major })
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        self.major.map_or(Ok(()), |major| write!(f, " {major}"))
    }
}

/// A stack that this machine has.
#[derive(Clone, Debug)]
pub(crate) struct Installed {
    pub(crate) stack: Stack,
    version: String,
    daemon: PathBuf,
}

impl Installed {
    /// Another program of the same package.
    fn sibling(&self, name: &str) -> Result<PathBuf> {
        let beside = self.daemon.with_file_name(name);
        match beside.is_file() {
            true => Ok(beside),
            false => find_program(name),
        }
    }
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.stack.kind, self.version)
    }
}
