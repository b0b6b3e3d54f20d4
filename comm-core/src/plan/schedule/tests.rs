//! What crosses the network, for as many ranks as a large cluster has.

use super::simulation::{Cluster, Player, clusters, simulate, small_clusters};
use super::*;
use crate::error::Result;
use crate::plan::all_reduce::Partial;

fn large_clusters() -> impl Iterator<Item = (usize, Cluster)> {
    [48, 96, 128].into_iter().flat_map(|each| clusters(65_536, each).map(|it| (each, it)))
}

/// The run of positions that has gone into a value.
struct Merged([usize; 2]);

impl Partial for Merged {
    fn write(&mut self, _: usize, out: &mut [u8]) -> usize {
        out.copy_from_slice(bytemuck::bytes_of(&self.0));
        out.len()
    }

    fn read(&mut self, _: usize, merge: Merge, bytes: &[u8]) -> Result<()> {
        let theirs: [usize; 2] = bytemuck::pod_read_unaligned(bytes);
        let join = |left: [usize; 2], right: [usize; 2]| {
            assert_eq!(left[1], right[0], "only adjacent runs merge");
            [left[0], right[1]]
        };
        self.0 = match merge {
            Merge::Left => join(theirs, self.0),
            Merge::Right => join(self.0, theirs),
            Merge::Replace => theirs,
        };
        Ok(())
    }
}

/// Checks that all ranks hear from all, in few rounds, and that each node sends few messages.
fn check(Cluster { name, node_of }: &Cluster) {
    let (map, size) = (NodeMap::new(node_of), node_of.len());
    let player = |(position, &rank)| Player {
        rank,
        steps: map.steps(position).into_iter().map(|it| (it, size_of::<Merged>())).collect(),
        partial: Merged([position, position + 1]),
    };
    let mut players: Vec<_> = map.ranks().iter().enumerate().map(player).collect();
    let rounds = simulate(&mut players);

    let (mut ranks, mut messages) = (vec![0_usize; size], vec![0; size]);
    for Player { rank, steps, partial } in players {
        assert_eq!(partial.0, [0, size], "{name}");
        let node = node_of[rank];
        ranks[node] += 1;
        messages[node] +=
            steps.iter().filter(|(it, _)| it.send && node_of[it.peer] != node).count();
    }
    let log_nodes = ranks.iter().filter(|&&ranks| ranks > 0).count().ilog2() as usize;
    let depth = ranks.iter().max().unwrap().next_power_of_two().ilog2() as usize;
    let most = messages.into_iter().max().unwrap();
    assert!(most <= log_nodes + 1, "{name}: a node sends {most} messages");
    assert!(rounds <= log_nodes + 2 + 2 * depth, "{name}: {rounds} rounds");
}

#[test]
fn a_node_sends_logarithmically_many_messages() {
    small_clusters().for_each(|cluster| check(&cluster));
    large_clusters().for_each(|(_, cluster)| check(&cluster));
}

#[test]
fn one_node_and_one_rank_a_node_take_the_fewest_rounds() {
    for size in 1..20 {
        for node_of in [vec![0; size], (0..size).collect()] {
            let map = NodeMap::new(&node_of);
            assert!(map.is_flat() && !map.is_interleaved());
            (0..size).for_each(|rank| assert_eq!(map.steps(rank), fewest_rounds(rank, size)));
        }
    }
}

#[test]
fn ranks_line_up_by_node() {
    let map = NodeMap::new(&[0, 1, 0, 1, 4]);
    assert_eq!((map.ranks(), map.position(1)), (&[0, 2, 1, 3, 4][..], 2));
    assert!(map.is_interleaved() && !map.is_flat());
    assert_eq!(map.in_order(vec![3, 4, 2, 1, 0]).ranks(), [3, 1, 4, 2, 0]);
    assert!(!map.in_order(vec![4, 2, 0, 1, 3]).is_interleaved());
}

#[test]
fn few_values_travel_unmerged() {
    for (per_node, Cluster { name, node_of }) in large_clusters() {
        let map = NodeMap::new(&node_of);
        // Consecutive nodes hold one run of ranks, or under round-robin one for each rank of a node.
        let runs = if map.is_interleaved() { per_node } else { 1 };
        let leaders = [0, 1000, 40_000, 65_535].map(|position| {
            let node = node_of[map.ranks()[position]];
            map.position(node_of.iter().position(|&other| other == node).unwrap())
        });
        for position in leaders.into_iter().chain([1, 32, 65_535]) {
            let [free, tree] = [Grouping::Free, Grouping::Tree]
                .map(|grouping| OrderedSchedule::of_ranks(&map, position, grouping).unwrap());
            assert!(free.steps() == map.steps(position) && tree.steps() == map.steps(position));
            assert!(free.width() <= runs, "{name}: {} values", free.width());
            assert!(tree.width() <= runs * 2 * 16, "{name}: {} values", tree.width());
            assert!(tree.width() * size_of::<f64>() <= UNMERGED_BYTES / 4, "{name}");
        }
    }
}
