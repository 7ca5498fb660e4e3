//! The messages of each collective, and what each one waits for.

use super::Milestone::{Acknowledged, Received};
use super::graph::{Graph, Signal, share};
use super::random::Random;
use crate::topology::NodeIndex;
use crate::traffic::{Algorithm, Collective, Operation};

impl Collective {
    /// busbw ÷ algbw, as nccl-tests defines them.
    pub(super) fn bus_factor(&self, ranks: usize) -> f64 {
        let others = (ranks - 1) as f64 / ranks as f64;
        match self.operation {
            Operation::AllReduce(_) => 2.0 * others,
            Operation::AllToAll { .. } | Operation::RingPass => others,
            Operation::Broadcast(_) => 1.0,
        }
    }

    /// At least the number of messages in one lane of `lanes`.
    pub(super) fn message_count(&self, ranks: u64, lanes: u64) -> u64 {
        let bytes = self.size.bytes().div_ceil(lanes);
        let cuts = |bytes: u64| {
            self.message
                .map_or(1, |message| bytes.div_ceil(message.bytes()))
        };
        let (transfers, bytes) = match self.operation {
            Operation::AllToAll { .. } | Operation::RingPass => (ranks, bytes.div_ceil(ranks)),
            Operation::AllReduce(Algorithm::Ring) => (2 * ranks, bytes.div_ceil(ranks)),
            Operation::AllReduce(Algorithm::Tree) => (2, bytes),
            Operation::Broadcast(_) => (1, bytes),
        };
        (transfers * (ranks - 1)).saturating_mul(cuts(bytes))
    }

    /// How much of a buffer each rank receives in an all-to-all, relative to the others.
    pub(super) fn popularity(&self, ranks: usize, random: &mut Random) -> Vec<f64> {
        let Operation::AllToAll { skew, .. } = self.operation else {
            return Vec::new();
        };
        let mut shares: Vec<f64> = (1..=ranks).map(|k| libm::pow(k as f64, -skew)).collect();
        random.shuffle(&mut shares);
        shares
    }

    /// Adds the collective, for a buffer of `bytes`.
    pub(super) fn add(
        &self,
        graph: &mut Graph,
        ranks: &[NodeIndex],
        bytes: u64,
        popularity: &[f64],
    ) {
        match self.operation {
            Operation::AllToAll { outstanding, .. } => {
                let parts = divide(bytes, popularity);
                self.all_to_all(graph, ranks, &parts, outstanding as usize);
            }
            Operation::AllReduce(Algorithm::Ring) => self.ring(graph, ranks, bytes, 2),
            Operation::RingPass => self.ring(graph, ranks, bytes, 1),
            Operation::AllReduce(Algorithm::Tree) => {
                for bytes in self.messages(bytes) {
                    let at_root = reduce(graph, ranks, bytes);
                    spread(graph, ranks, 2, bytes, at_root);
                }
            }
            Operation::Broadcast(algorithm) => {
                let children = if algorithm == Algorithm::Tree { 2 } else { 1 };
                for bytes in self.messages(bytes) {
                    spread(graph, ranks, children, bytes, Vec::new());
                }
            }
        }
    }

    /// The sizes of the messages that carry `bytes`.
    fn messages(&self, bytes: u64) -> impl Iterator<Item = u64> + use<> {
        let most = self.message.map_or(bytes.max(1), |message| message.bytes());
        (0..bytes.div_ceil(most)).map(move |index| most.min(bytes - index * most))
    }

    /// Each rank starts with its successor, so that they do not all start on the same one.
    fn all_to_all(
        &self,
        graph: &mut Graph,
        ranks: &[NodeIndex],
        parts: &[u64],
        outstanding: usize,
    ) {
        for from in 0..ranks.len() {
            for to in (from + 1..ranks.len()).chain(0..from) {
                let first = graph.len();
                for (index, bytes) in self.messages(parts[to]).enumerate() {
                    let earlier = index.checked_sub(outstanding);
                    let room = earlier.map(|earlier| (first + earlier as u32, Acknowledged));
                    graph.send((ranks[from], ranks[to]), bytes, room);
                }
            }
        }
    }

    /// Each rank's chunk goes round the ring, n − 1 hops to a pass.
    fn ring(&self, graph: &mut Graph, ranks: &[NodeIndex], bytes: u64, passes: usize) {
        let count = ranks.len();
        for origin in 0..count {
            for bytes in self.messages(share(bytes, count as u64, origin as u64)) {
                let mut arrival = None;
                for hop in origin..origin + passes * (count - 1) {
                    let pair = (ranks[hop % count], ranks[(hop + 1) % count]);
                    arrival = Some((graph.send(pair, bytes, arrival), Received));
                }
            }
        }
    }
}

/// Cuts `bytes` in proportion to `weights`, losing none to rounding.
fn divide(bytes: u64, weights: &[f64]) -> Vec<u64> {
    let total: f64 = weights.iter().sum();
    let (mut so_far, mut given) = (0.0, 0);
    let part = |weight: &f64| {
        so_far += weight;
        let due = (bytes as f64 * so_far / total).round() as u64;
        due - std::mem::replace(&mut given, due)
    };
    weights.iter().map(part).collect()
}

/// Sends a message up a binary tree, and returns its arrivals at the root.
fn reduce(graph: &mut Graph, ranks: &[NodeIndex], bytes: u64) -> Vec<Signal> {
    let mut arrivals = vec![Vec::new(); ranks.len()];
    for child in (1..ranks.len()).rev() {
        let parent = (child - 1) / 2;
        let from_below = std::mem::take(&mut arrivals[child]);
        let task = graph.send((ranks[child], ranks[parent]), bytes, from_below);
        arrivals[parent].push((task, Received));
    }
    arrivals.swap_remove(0)
}

/// Sends a message down a tree from its root. With one child each, the tree is a chain.
fn spread(
    graph: &mut Graph,
    ranks: &[NodeIndex],
    children: usize,
    bytes: u64,
    at_root: Vec<Signal>,
) {
    let mut arrivals = vec![at_root];
    for child in 1..ranks.len() {
        let parent = (child - 1) / children;
        let task = graph.send(
            (ranks[parent], ranks[child]),
            bytes,
            arrivals[parent].iter().copied(),
        );
        arrivals.push(vec![(task, Received)]);
    }
}
