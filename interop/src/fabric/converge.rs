//! Waiting for BGP. The kernels' tables are the judge, so this works for every stack.

use std::collections::{BTreeSet, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use glbd_scenario::{Channel, NodeIndex};

use super::routes::Table;
use super::{Fabric, Plan};

const PATIENCE: Duration = Duration::from_secs(60);
/// The tables must also stay the same for this long.
const QUIET: Duration = Duration::from_millis(250);
/// FRR gathers updates for up to about this long before it sends them.
const FRR_COALESCING: Duration = Duration::from_millis(1500);

impl Fabric {
    pub(super) fn converge(&mut self) -> Result<()> {
        let expected = expected_tables(&self.plan);
        let deadline = Instant::now() + PATIENCE;
        let mut before = Vec::new();
        loop {
            self.check_routers()?;
            for router in &mut self.routers {
                router.mend_early_sessions()?;
            }
            let switches = self.plan.topology().switches();
            let tables: Vec<_> = switches.map(|s| self.table(s)).collect::<Result<_>>()?;
            match self.first_gap(&expected, &tables) {
                None if tables == before => break,
                _ if Instant::now() < deadline => thread::sleep(QUIET),
                None => bail!("the routes were still changing after {PATIENCE:?}"),
                Some(gap) => bail!("BGP did not converge in {PATIENCE:?}: {gap}"),
            }
            before = tables;
        }
        let mut refreshed = false;
        for router in &self.routers {
            refreshed |= router.refresh_nnhn()?;
        }
        if refreshed {
            thread::sleep(FRR_COALESCING);
        }
        Ok(())
    }

    fn first_gap(&self, expected: &[Table], tables: &[Table]) -> Option<String> {
        let switches = self.plan.topology().switches();
        let mut forwarders = switches.filter(|s| self.plan.stacks[s.index()].kind.forwards());
        forwarders.find_map(|switch| {
            expected[switch.index()]
                .iter()
                .find_map(|(prefix, interfaces)| {
                    let installed = tables[switch.index()].get(prefix);
                    let missing = |name: &&String| installed.is_none_or(|set| !set.contains(*name));
                    let interface = interfaces.iter().find(missing)?;
                    let mut ports = self.plan.fabric_ports(switch);
                    let port = ports.find(|&port| self.plan.interface(port) == *interface)?;
                    let ends = [switch, self.plan.topology().receiver(port)];
                    let logs = ends.map(|end| self.router(end).log_tail()).join("\n");
                    let name = self.plan.name(switch);
                    Some(format!(
                        "{name} has no route to {prefix} by {interface}\n{logs}"
                    ))
                })
        })
    }
}

/// For each switch, the routes that BGP is sure to give it.
fn expected_tables(plan: &Plan) -> Vec<Table> {
    let topology = plan.topology();
    let mut tables = vec![Table::new(); topology.switch_count()];
    for origin in topology.switches() {
        let networks = plan.networks(origin);
        for port in sure_ports(plan, origin) {
            let table = &mut tables[topology.sender(port).index()];
            for &prefix in &networks {
                table
                    .entry(prefix)
                    .or_default()
                    .insert(plan.interface(port));
            }
        }
    }
    tables
}

/// The ports on shortest paths to `origin`, but for those that BGP might refuse as an AS loop.
fn sure_ports(plan: &Plan, origin: NodeIndex) -> Vec<Channel> {
    #[derive(Clone, Default)]
    struct Reached {
        distance: Option<u32>,
        /// Every AS that the path which this switch advertises may hold.
        ases: BTreeSet<u32>,
        sure: bool,
    }

    let topology = plan.topology();
    let mut reached = vec![Reached::default(); topology.switch_count()];
    (
        reached[origin.index()].distance,
        reached[origin.index()].sure,
    ) = (Some(0), true);
    let (mut ports, mut queue) = (Vec::new(), VecDeque::from([origin]));
    while let Some(switch) = queue.pop_front() {
        reached[switch.index()]
            .ases
            .insert(topology.router(switch).asn);
        let here = reached[switch.index()].clone();
        let onward = here.distance.map(|distance| distance + 1);
        for port in plan
            .fabric_ports(switch)
            .filter(|port| topology[port.link()].up)
        {
            let neighbor = topology.receiver(port);
            let there = &mut reached[neighbor.index()];
            if there.distance.is_none() {
                there.distance = onward;
                queue.push_back(neighbor);
            }
            if there.distance == onward {
                there.ases.extend(&here.ases);
                if here.sure && !here.ases.contains(&topology.router(neighbor).asn) {
                    there.sure = true;
                    ports.push(port.reverse());
                }
            }
        }
    }
    ports
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::plan;

    fn paths(plan: &Plan, from: &str, to: &str) -> usize {
        let [from, to] = [from, to].map(|name| plan.topology().find(name).unwrap());
        let table = &expected_tables(plan)[from.index()];
        table.get(&plan.networks(to)[0]).map_or(0, BTreeSet::len)
    }

    #[test]
    fn leaves_expect_every_spine_and_spines_do_not_expect_each_other() {
        let plan = plan("");
        assert_eq!(paths(&plan, "leaf1", "leaf2"), 2);
        assert_eq!(paths(&plan, "leaf1", "spine2"), 1);
        assert_eq!(paths(&plan, "spine1", "spine2"), 0);
    }

    #[test]
    fn no_detour_through_the_spines_own_as_is_expected() {
        let plan = plan("[[link]]\nbetween = ['leaf2', 'spine1']\nstate = 'down'");
        assert_eq!(paths(&plan, "leaf1", "leaf2"), 1);
        assert_eq!(paths(&plan, "spine1", "leaf2"), 0);
    }
}
