//! `[[traffic]]`.

use std::path::{Path, PathBuf};

use glbd_types::{Rate, Size, Span};
use serde::{Deserialize, Serialize};

use super::selector::Selector;
use super::{allow_only, positive, required};
use crate::findings::{Blame, Finding};
use crate::import::Distribution;
use crate::limits::{self, ensure};
use crate::scenario::Scenario;
use crate::topology::{NodeIndex, Topology};
use crate::traffic::{Algorithm, Collective, Operation, Pattern, Traffic};
use crate::workload::Marking;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrafficTable {
    kind: Kind,
    name: Option<String>,
    from: Option<Selector>,
    to: Option<Selector>,
    among: Option<Selector>,
    rate: Option<Rate>,
    size: Option<Size>,
    flows: Option<u32>,
    start: Option<Span>,
    stop: Option<Span>,
    after: Option<String>,
    iterations: Option<u32>,
    gap: Option<Span>,
    dscp: Option<u8>,
    priority: Option<u8>,
    senders: Option<u32>,
    algorithm: Option<Algorithm>,
    root: Option<Selector>,
    message: Option<Size>,
    pipeline: Option<bool>,
    outstanding: Option<u32>,
    skew: Option<f64>,
    load: Option<f64>,
    distribution: Option<Vec<(Size, f64)>>,
    path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Constant,
    Flow,
    Incast,
    Permutation,
    Poisson,
    AllToAll,
    AllToAllv,
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
}

impl Kind {
    /// Its name, and the keys that it takes.
    fn describe(self) -> (&'static str, [&'static [&'static str]; 3]) {
        const ANY: &[&str] = &["name", "start", "dscp", "priority"];
        const JOB: &[&str] = &["size", "flows", "iterations", "gap", "after"];
        let (name, own, shared): (_, &[&str], &[&str]) = match self {
            Kind::Constant => ("constant", &["from", "to", "rate", "flows", "stop"], &[]),
            Kind::Flow => ("flow", &["from", "to"], JOB),
            Kind::Incast => ("incast", &["from", "to", "senders"], JOB),
            Kind::Permutation => ("permutation", &["among"], JOB),
            Kind::Poisson => (
                "poisson",
                &["among", "from", "to", "load", "stop"],
                &["size", "distribution", "path"],
            ),
            Kind::AllToAll => ("all-to-all", &["among", "message", "outstanding"], JOB),
            Kind::AllToAllv => (
                "all-to-allv",
                &["among", "skew", "message", "outstanding"],
                JOB,
            ),
            Kind::AllReduce => (
                "all-reduce",
                &["among", "algorithm", "message", "pipeline"],
                JOB,
            ),
            Kind::AllGather => ("all-gather", &["among", "message", "pipeline"], JOB),
            Kind::ReduceScatter => ("reduce-scatter", &["among", "message", "pipeline"], JOB),
            Kind::Broadcast => (
                "broadcast",
                &["among", "root", "algorithm", "message", "pipeline"],
                JOB,
            ),
        };
        (name, [own, shared, ANY])
    }
}

/// Fills in `scenario.traffic`.
pub(super) fn resolve(
    tables: &mut [TrafficTable],
    scenario: &mut Scenario,
    folder: &Path,
) -> Result<(), Finding> {
    ensure(!tables.is_empty(), || {
        "a scenario needs some [[traffic]]".into()
    })
    .at("traffic")?;
    let mut flows = 0_u64;
    for (index, table) in tables.iter_mut().enumerate() {
        let key = format!("traffic.{index}");
        let traffic = table
            .resolve(scenario, folder)
            .map_err(|finding| finding.within(&key))?;
        flows = flows.saturating_add(traffic.flow_count(&scenario.topology));
        limits::check("flows and messages", flows, limits::FLOWS).at(&key)?;
        scenario.traffic.push(traffic);
    }
    crate::checks::check_traffic(scenario)
}

impl TrafficTable {
    fn resolve(&mut self, scenario: &Scenario, folder: &Path) -> Result<Traffic, Finding> {
        let (kind, keys) = self.kind.describe();
        allow_only(self, kind, &keys)?;
        self.check_ranges(scenario.duration)?;
        self.path = self.path.as_ref().map(|path| super::locate(folder, path));
        let (from, to) = self.ends(&scenario.topology)?;
        let earlier = |name: &str| scenario.traffic.iter().position(|other| other.name == name);
        let name = match &self.name {
            Some(name) if earlier(name).is_some() => {
                return Err(Finding::new(
                    "name",
                    format!("other traffic is already named `{name}`"),
                ));
            }
            Some(name) => name.clone(),
            None if earlier(kind).is_some() => {
                format!("{kind} (traffic.{})", scenario.traffic.len())
            }
            None => kind.to_owned(),
        };
        let after = self.after.as_ref().map(|name| {
            let ends = |&index: &usize| {
                !matches!(scenario.traffic[index].pattern, Pattern::Constant { .. })
            };
            let cause =
                || format!("no [[traffic]] above this one is named `{name}` and has a size");
            earlier(name).filter(ends).ok_or_else(cause).at("after")
        });
        Ok(Traffic {
            name,
            kind,
            pattern: self.pattern(scenario, &from, &to)?,
            from,
            to,
            flows: positive(self.flows.unwrap_or(1), "flows")?,
            marking: Marking {
                dscp: self.dscp,
                priority: self.priority,
            },
            start: self.start.unwrap_or_default(),
            after: after.transpose()?,
            iterations: positive(self.iterations.unwrap_or(1), "iterations")?,
            gap: self.gap.unwrap_or_default(),
        })
    }

    fn check_ranges(&self, duration: Option<Span>) -> Result<(), Finding> {
        for (key, time) in [
            ("start", self.start),
            ("stop", self.stop),
            ("gap", self.gap),
        ] {
            time.map_or(Ok(()), limits::check_time).at(key)?;
        }
        for (key, size) in [("size", self.size), ("message", self.message)] {
            size.map_or(Ok(()), limits::check_size).at(key)?;
        }
        self.rate.map_or(Ok(()), limits::check_rate).at("rate")?;
        ensure(self.dscp <= Some(63), || "a DSCP is from 0 to 63".into()).at("dscp")?;
        ensure(self.priority <= Some(7), || {
            "an 802.1p priority is from 0 to 7".into()
        })
        .at("priority")?;
        let start = self.start.unwrap_or_default();
        let stops_later = self.stop.is_none_or(|stop| stop > start);
        ensure(stops_later, || {
            format!("`stop` must be later than the start, {start}")
        })
        .at("stop")?;
        let starts_in_time = duration.is_none_or(|end| start < end);
        ensure(starts_in_time, || {
            "the run's `duration` ends before this starts".into()
        })
        .at("start")
    }

    /// The senders and the receivers.
    fn ends(&self, topology: &Topology) -> Result<(Vec<NodeIndex>, Vec<NodeIndex>), Finding> {
        let nodes =
            |selector: &Option<Selector>, key| required(selector, key)?.nodes(topology).at(key);
        let has_direction = self.from.is_some() || self.to.is_some();
        if has_direction || matches!(self.kind, Kind::Constant | Kind::Flow | Kind::Incast) {
            ensure(self.among.is_none(), || {
                "give `among`, or `from` and `to`, but not both".into()
            })
            .at("among")?;
            let (from, to) = (nodes(&self.from, "from")?, nodes(&self.to, "to")?);
            ensure(from.len() > 1 || from != to, || {
                "a node never sends to itself, so this sends nothing".into()
            })
            .at("to")?;
            return Ok((from, to));
        }
        let mut ranks = nodes(&self.among, "among")?;
        ensure(ranks.len() > 1, || {
            "`among` needs at least two nodes".into()
        })
        .at("among")?;
        if self.root.is_some() {
            let root = nodes(&self.root, "root")?;
            let position = ranks.iter().position(|&rank| root == [rank]);
            let position =
                position.ok_or(Finding::new("root", "`root` must be one node of `among`"))?;
            ranks.rotate_left(position);
        }
        Ok((ranks.clone(), ranks))
    }

    fn pattern(
        &self,
        scenario: &Scenario,
        from: &[NodeIndex],
        to: &[NodeIndex],
    ) -> Result<Pattern, Finding> {
        let size = || required(&self.size, "size").copied();
        let end = || {
            let cause = "this traffic never ends; give it a `stop`, or the scenario a `duration`";
            [self.stop, scenario.duration]
                .into_iter()
                .flatten()
                .min()
                .ok_or(Finding::new("", cause))
        };
        Ok(match self.kind {
            Kind::Constant => {
                let rate = *required(&self.rate, "rate")?;
                end()?;
                Pattern::Constant {
                    rate,
                    stop: self.stop,
                }
            }
            Kind::Flow | Kind::Incast => {
                if let Some(senders) = self.senders {
                    let most = from.len() - usize::from(to.iter().any(|node| from.contains(node)));
                    let cause = || {
                        format!(
                            "`senders` must be from 1 to {most}, which is all that `from` offers"
                        )
                    };
                    ensure((1..=most).contains(&(senders as usize)), cause).at("senders")?;
                }
                Pattern::Flows {
                    size: size()?,
                    senders: self.senders,
                }
            }
            Kind::Permutation => Pattern::Permutation { size: size()? },
            Kind::Poisson => {
                let load = *required(&self.load, "load")?;
                let cause =
                    || "`load` is a part of each sender's rate, such as 0.6; at most 10".into();
                ensure(load > 0.0 && load <= 10.0, cause).at("load")?;
                Pattern::Poisson {
                    load,
                    sizes: self.sizes()?,
                    stop: end()?,
                }
            }
            _ => {
                let least = from.len() as u64 * u64::from(self.flows.unwrap_or(1));
                let cause = || {
                    format!("`size` is one rank's whole buffer, and must divide into {least} parts")
                };
                ensure(size()?.bytes() >= least, cause).at("size")?;
                Pattern::Collective(self.collective(size()?)?)
            }
        })
    }

    fn sizes(&self) -> Result<Distribution, Finding> {
        match (self.size, &self.distribution, &self.path) {
            (Some(size), None, None) => Ok(Distribution::fixed(size)),
            (None, Some(points), None) => Distribution::new(points)
                .map_err(|(point, cause)| Finding::new(format!("distribution.{point}"), cause)),
            (None, None, Some(path)) => Distribution::read(path).map_err(Finding::Elsewhere),
            _ => Err(Finding::new(
                "",
                "give the flows' sizes by one of `size`, `distribution` and `path`",
            )),
        }
    }

    fn collective(&self, size: Size) -> Result<Collective, Finding> {
        let algorithm = self.algorithm.unwrap_or(Algorithm::Ring);
        let all_to_all = |skew: f64| -> Result<Operation, Finding> {
            ensure((0.0..=10.0).contains(&skew), || {
                "`skew` must be from 0 to 10".into()
            })
            .at("skew")?;
            let outstanding = positive(self.outstanding.unwrap_or(8), "outstanding")?;
            Ok(Operation::AllToAll { skew, outstanding })
        };
        let operation = match self.kind {
            Kind::AllToAll => all_to_all(0.0)?,
            Kind::AllToAllv => all_to_all(self.skew.unwrap_or(1.0))?,
            Kind::AllReduce => Operation::AllReduce(algorithm),
            Kind::Broadcast => Operation::Broadcast(algorithm),
            _ => Operation::RingPass,
        };
        let (usual_kib, is_usually_cut) = match operation {
            Operation::AllToAll { .. } => (128, self.outstanding.is_some()),
            Operation::AllReduce(Algorithm::Tree) | Operation::Broadcast(_) => (512, true),
            Operation::AllReduce(Algorithm::Ring) | Operation::RingPass => (512, false),
        };
        let cause =
            || "with pipeline = false a step is one message, so `message` has no effect".into();
        ensure(
            self.pipeline != Some(false) || self.message.is_none(),
            cause,
        )
        .at("message")?;
        let usual = self
            .pipeline
            .unwrap_or(is_usually_cut)
            .then_some(Size::from_bytes(usual_kib << 10));
        Ok(Collective {
            operation,
            size,
            message: self.message.or(usual),
        })
    }
}
