//! Neighbour exchanges that are started, and finished later or never.

use comm_collectives::Collectives;
use comm_core::testing::{Job, allocations, on_ranks};
use comm_topology::ErrorKind::Length;
use comm_topology::{Communicator, Graph, NeighbourExchange, RaggedExchange};

use crate::support::assert_error;

fn message(from: usize, to: usize, round: usize, len: usize) -> Vec<usize> {
    (0..len).map(|n| ((n * 10 + from) * 10 + to) * 10 + round).collect()
}

/// Each rank sends to the next, and to rank 0.
fn graph(world: &Communicator) -> Graph {
    Graph::from_destinations(world, &[(world.rank() + 1) % world.size(), 0]).unwrap()
}

/// What this rank sends and receives, where `len` gives the length of each sender's messages.
fn messages(graph: &Graph, round: usize, len: impl Fn(usize) -> usize) -> [Vec<Vec<usize>>; 2] {
    let me = graph.communicator().rank();
    let sent = graph.destinations().iter().map(|&to| message(me, to, round, len(me)));
    let received = graph.sources().iter().map(|&from| message(from, me, round, len(from)));
    [sent.collect(), received.collect()]
}

fn fixed(world: &Communicator, count: usize) {
    let graph = graph(world);
    let mut plan = NeighbourExchange::new(&graph, count).unwrap();
    let round = |round| messages(&graph, round, |_| count).map(|it| it.concat());

    // The last rank finishes before a barrier that the others are already in.
    let [mut send, expected] = round(0);
    let pending = plan.start(&send).unwrap();
    send.fill(0);
    let early = world.rank() + 1 == world.size();
    (!early).then(|| world.barrier().unwrap());
    assert!(pending.finish().unwrap() == expected);
    early.then(|| world.barrier().unwrap());

    let ([send, expected], mut found) = (round(1), vec![0; expected.len()]);
    let allocated = allocations(|| {
        let mut pending = plan.start(&send).unwrap();
        while !pending.poll().unwrap() {
            std::thread::yield_now();
        }
        pending.finish_into(&mut found).unwrap();
    });
    assert!(found == expected && allocated == 0);

    let [send, expected] = round(2);
    assert_error(plan.start(&[&send[..], &[0]].concat()), Length, &["`send`"]);
    match world.rank() {
        0 => drop(plan.start(&send).unwrap()),
        1 => assert!(plan.exchange(&send).unwrap() == expected),
        _ => {
            let finished = plan.start(&send).unwrap().finish_into(&mut vec![0; expected.len() + 1]);
            assert_error(finished, Length, &["`receive`"]);
        }
    }
    let [send, expected] = round(3);
    assert!(plan.exchange(&send).unwrap() == expected);
}

fn ragged(world: &Communicator) {
    let graph = graph(world);
    let mut plan = RaggedExchange::new(&graph).unwrap();
    let mut found = vec![vec![7]; graph.sources().len()];
    for round in 0..4 {
        let [send, expected] = messages(&graph, round, |from| [0, 50_000, 3][(from + round) % 3]);
        let pending = plan.start(&send).unwrap();
        match (world.rank() + round) % 3 {
            0 => assert!(pending.finish().unwrap() == expected),
            1 => assert!(pending.finish_into(&mut found).is_ok() && found == expected),
            // After the last round, the whole plan is dropped in flight.
            _ => drop(pending),
        }
    }
    drop(plan);
    world.barrier().unwrap();
}

#[test]
fn started_exchanges_go_on_in_any_wait() {
    let all = |world: &Communicator| {
        [0, 2, 50_000].into_iter().for_each(|count| fixed(world, count));
        ragged(world);
    };
    on_ranks([1, 2, 5], all);
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(all);
}
