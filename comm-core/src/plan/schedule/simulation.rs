//! For tests: places ranks on nodes, and runs all their steps against each other in one process.

use std::collections::HashMap;

use super::Step;
use crate::plan::all_reduce::Partial;

/// A named way to put ranks on nodes.
#[derive(Debug)]
pub struct Cluster {
    /// What a failed test prints.
    pub name: String,
    /// Each rank's node.
    pub node_of: Vec<usize>,
}

/// `size` ranks on nodes of up to `per_node`: in blocks, in blocks of many sizes, and round-robin.
pub fn clusters(size: usize, per_node: usize) -> [Cluster; 3] {
    let uneven = (0..).flat_map(|node| std::iter::repeat_n(node, 1 + node * 37 % per_node));
    let nodes = size.div_ceil(per_node);
    let named = |kind, node_of| Cluster { name: format!("{size} by {per_node}, {kind}"), node_of };
    [
        named("blocks", (0..size).map(|rank| rank / per_node).collect()),
        named("uneven", uneven.take(size).collect()),
        named("round-robin", (0..size).map(|rank| rank % nodes).collect()),
    ]
}

/// Every size up to 24 on nodes of several sizes, and each rank's node at random.
pub fn small_clusters() -> impl Iterator<Item = Cluster> {
    (1..=24).flat_map(|size| [1, 2, 3, 5, 8, 24].map(|per_node| (size, per_node))).flat_map(
        |(size, per_node): (usize, usize)| {
            let node = |rank: usize| (rank + size).pow(3) % 101 % size.div_ceil(per_node);
            let name = format!("{size} by {per_node}, scattered");
            let scattered = Cluster { name, node_of: (0..size).map(node).collect() };
            clusters(size, per_node).into_iter().chain([scattered])
        },
    )
}

/// One rank of a simulation.
#[derive(Debug)]
pub struct Player<P> {
    /// What its peers call it.
    pub rank: usize,
    /// Each step, with the most bytes that it may send.
    pub steps: Vec<(Step, usize)>,
    /// Its value.
    pub partial: P,
}

/// Runs all steps, and returns the rounds taken. In a round each rank sends, then each receives.
///
/// # Panics
/// Unless every rank gets through, and sends each of its peers one message and gets one back.
pub fn simulate<P: Partial>(players: &mut [Player<P>]) -> usize {
    // A message that has been read stays as `None`.
    let mut mail: HashMap<[usize; 2], Option<Vec<u8>>> = HashMap::new();
    let mut cursors = vec![(0, false); players.len()];
    for round in 0..200 {
        let mut busy = false;
        for (player, (next, sent)) in players.iter_mut().zip(&mut cursors) {
            let Some(&(step, capacity)) = player.steps.get(*next) else { continue };
            busy = true;
            if step.send && !std::mem::replace(sent, true) {
                let mut message = vec![0; capacity];
                let len = player.partial.write(*next, &mut message);
                message.truncate(len);
                assert!(mail.insert([player.rank, step.peer], Some(message)).is_none());
            }
        }
        if !busy {
            assert!(mail.values().all(Option::is_none), "a message was never received");
            assert!(mail.keys().all(|&[from, to]| mail.contains_key(&[to, from])));
            return round;
        }
        for (player, (next, sent)) in players.iter_mut().zip(&mut cursors) {
            let Some(&(step, _)) = player.steps.get(*next) else { continue };
            if let Some(merge) = step.receive {
                let route = [step.peer, player.rank];
                let Some(message) = mail.get_mut(&route).and_then(Option::take) else { continue };
                player.partial.read(*next, merge, &message).expect("the reader takes the message");
            }
            (*next, *sent) = (*next + 1, false);
        }
    }
    panic!("the steps of {} ranks are stuck", players.len());
}
