//! The all-reduce that knows the nodes: a node's ranks combine up a binomial tree, its first rank
//! alone talks to the other nodes, and the result comes down the same tree.
//!
//! With N nodes, a node so sends at most ⌊log₂ N⌋ + 1 messages, however many ranks it has.

use std::ops::Range;

use super::{Folding, Merge, Step, distances, fewest_rounds};

/// The ranks lined up node by node. A rank's place in the line is its position, and its steps only
/// ever merge adjacent runs of positions.
#[derive(Debug)]
pub struct NodeMap {
    /// The rank at each position.
    ranks: Vec<usize>,
    /// The position at which each node starts, and where the last ends.
    starts: Vec<usize>,
    interleaved: bool,
}

impl NodeMap {
    /// `node_of` names each rank's node, by any number below the number of ranks.
    pub fn new(node_of: &[usize]) -> Self {
        Self::line_up((0..node_of.len()).collect(), node_of)
    }

    /// Keeps `order`, and takes each rank for a node.
    pub fn flat(order: Vec<usize>) -> Self {
        Self { starts: (0..=order.len()).collect(), ranks: order, interleaved: false }
    }

    /// The same nodes, lined up as nearly in `order` as they allow.
    pub fn in_order(&self, order: Vec<usize>) -> Self {
        let mut node_of = vec![0; order.len()];
        for node in 0..self.count() {
            self.ranks_on(node).iter().for_each(|&rank| node_of[rank] = node);
        }
        Self::line_up(order, &node_of)
    }

    fn line_up(mut ranks: Vec<usize>, node_of: &[usize]) -> Self {
        // Where there is no network to spare, swapping takes half the rounds of going up and down.
        if node_of.iter().all(|&node| node == node_of[0]) {
            return Self::flat(ranks);
        }
        let mut first_place = vec![0; ranks.len()];
        for (place, &rank) in ranks.iter().enumerate().rev() {
            first_place[node_of[rank]] = place;
        }
        let key = |&rank: &usize| first_place[node_of[rank]];
        let interleaved = !ranks.is_sorted_by_key(key);
        ranks.sort_by_key(key);
        let mut starts = vec![0];
        for node in ranks.chunk_by(|&left, &right| node_of[left] == node_of[right]) {
            starts.push(starts[starts.len() - 1] + node.len());
        }
        Self { ranks, starts, interleaved }
    }

    /// The rank at each position.
    #[inline]
    pub fn ranks(&self) -> &[usize] {
        &self.ranks
    }

    /// Where a rank stands. It takes O(size) time.
    pub fn position(&self, rank: usize) -> usize {
        self.ranks.iter().take_while(|&&other| other != rank).count()
    }

    /// The number of nodes. Ranks that are all on one count as a node each.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The ranks of a node.
    pub fn ranks_on(&self, node: usize) -> &[usize] {
        self.ranks_of(node..node + 1)
    }

    /// A position's node, and its place there.
    pub fn locate(&self, position: usize) -> (usize, usize) {
        let node = self.starts.partition_point(|&start| start <= position) - 1;
        (node, position - self.starts[node])
    }

    /// Whether the steps are those of [`fewest_rounds`]: on one node, or with one rank on each.
    pub fn is_flat(&self) -> bool {
        self.count() == self.ranks.len()
    }

    /// Whether lining up changed the order of the ranks, as it does under round-robin placement.
    #[inline]
    pub fn is_interleaved(&self) -> bool {
        self.interleaved
    }

    /// The steps of a position. Their peers are ranks, while `Left` and `Right` go by position.
    pub fn steps(&self, position: usize) -> Vec<Step> {
        self.steps_with_sources(position).into_iter().map(|(step, _)| step).collect()
    }

    /// Each step, with the ranks whose values have gone into the message that it receives.
    pub(super) fn steps_with_sources(&self, position: usize) -> Vec<(Step, &[usize])> {
        let (node, place) = self.locate(position);
        let here = self.ranks_on(node);
        let children = distances(here.len() - place)
            .take_while(|distance| place & distance == 0)
            .map(|distance| &here[place + distance..here.len().min(place + 2 * distance)]);

        let mut steps: Vec<_> =
            children.map(|run| (Step::receive(run[0], Merge::Right), run)).collect();
        let descent = steps.iter().rev().map(|(up, _)| (Step::send(up.peer), &[][..]));
        let descent: Vec<_> = descent.collect();
        if place == 0 {
            let nodes = self.count();
            steps.extend(fewest_rounds(node, nodes).into_iter().map(|step| {
                let sources = step.receive.map_or(0..0, |_| held_for(step.peer, node, nodes));
                (Step { peer: self.ranks_on(step.peer)[0], ..step }, self.ranks_of(sources))
            }));
        } else {
            let parent = here[place & (place - 1)];
            steps.push((Step::send(parent), &[]));
            steps.push((Step::receive(parent, Merge::Replace), &self.ranks));
        }
        steps.extend(descent);
        steps
    }

    fn ranks_of(&self, nodes: Range<usize>) -> &[usize] {
        &self.ranks[self.starts[nodes.start]..self.starts[nodes.end]]
    }
}

/// The positions that `sender` has merged when it sends to `receiver` in [`fewest_rounds`].
fn held_for(sender: usize, receiver: usize, size: usize) -> Range<usize> {
    let folding = Folding::new(size);
    match (folding.seat(sender), folding.seat(receiver)) {
        (None, _) => sender..sender + 1,
        (_, None) => 0..size,
        (Some(theirs), Some(ours)) => {
            let distance = theirs ^ ours;
            let first = theirs - theirs % distance;
            folding.position(first)..folding.position(first + distance)
        }
    }
}
