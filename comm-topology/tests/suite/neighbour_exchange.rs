//! Fixed and ragged exchanges on random multigraphs, against a serial list of all edges.

use std::thread::sleep;
use std::time::Duration;

use comm_core::testing::{Job, allocations, on_ranks};
use comm_topology::{Communicator, Element, ErrorKind, Graph, NeighbourExchange, RaggedExchange};

use crate::support::{assert_error, assert_shared_error, draw, on_last};

/// A graph with repeated edges, self-edges and idle ranks. An edge is named by its place in the list.
struct Model {
    graph: Graph,
    outward: Vec<usize>,
    inward: Vec<usize>,
}

impl Model {
    fn new(world: &Communicator, seed: usize) -> Self {
        let edges = 0..draw(seed, 4 * world.size());
        let [from, to] =
            [0, 1].map(|end| move |edge: &usize| draw((seed, edge, end), world.size()));
        let outward: Vec<_> = edges.clone().filter(|edge| from(edge) == world.rank()).collect();
        let mut inward: Vec<_> = edges.filter(|edge| to(edge) == world.rank()).collect();
        let destinations: Vec<_> = outward.iter().map(to).collect();
        let graph = if seed.is_multiple_of(2) {
            Graph::new(world, &inward.iter().map(from).collect::<Vec<_>>(), &destinations)
        } else {
            inward.sort_by_key(from);
            Graph::from_destinations(world, &destinations)
        };
        let graph = graph.unwrap();
        assert_eq!(graph.sources(), inward.iter().map(from).collect::<Vec<_>>());
        Self { graph, outward, inward }
    }

    /// What this rank sends, and what it must receive.
    fn messages<T>(&self, on_edge: impl Fn(usize) -> Vec<T>) -> [Vec<Vec<T>>; 2] {
        [&self.outward, &self.inward].map(|edges| edges.iter().map(|&edge| on_edge(edge)).collect())
    }

    /// Runs both plans several times, on elements made from a number that is particular to each.
    fn check<T: Element + PartialEq>(&self, lengths: &[usize], element: impl Fn(usize) -> T) {
        let message = |key, length| {
            let first = draw(key, 1 << 30);
            (first..first + length).map(&element).collect()
        };
        let mut ragged = RaggedExchange::new(&self.graph).unwrap();
        let mut reused = vec![Vec::new(); self.inward.len()];
        for &count in lengths {
            let mut fixed = NeighbourExchange::new(&self.graph, count).unwrap();
            for round in 0..3 {
                let [send, expected] = self.messages(|edge| message((edge, round), count));
                assert!(fixed.exchange(&send.concat()).unwrap() == expected.concat());
            }
            let length = |edge| lengths[draw((edge, count), lengths.len())];
            let [send, expected] = self.messages(|edge| message((edge, count), length(edge)));
            ragged.exchange_into(&send, &mut reused).unwrap();
            assert!(reused == expected);
            assert!(ragged.exchange(&send).unwrap() == expected);
        }
    }
}

fn random_graphs(world: &Communicator) {
    for seed in 0..8 {
        let model = Model::new(world, seed);
        // 8,190 values and a header fill the largest message exactly.
        model.check(&[0, 1, 5, 8189, 8190, 8191], |n| n as u64);
        model.check(&[1, 7, 30_000], |n| [n as u8, (n >> 8) as u8, (n >> 16) as u8]);
        model.check(&[0, 17], |n| n % 3 == 0);
        if seed < 2 {
            model.check(&[2, 150_000], |n| n as f64);
            // One element is larger than the usual message.
            model.check(&[0, 3], |n| [n as u64; 9000]);
        }
    }
}

#[test]
fn every_edge_delivers_its_own_message() {
    on_ranks([1, 2, 5], random_graphs);
}

#[test]
fn every_edge_delivers_its_own_message_without_shared_memory() {
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(random_graphs);
}

/// Every rank sends to every rank twice over.
fn doubly_complete(world: &Communicator) -> Graph {
    let destinations: Vec<_> = (0..world.size()).chain(0..world.size()).collect();
    Graph::from_destinations(world, &destinations).unwrap()
}

fn running_allocates_nothing(world: &Communicator) {
    let (graph, count) = (doubly_complete(world), 20_000);
    let edges = graph.sources().len();
    let mut fixed = NeighbourExchange::new(&graph, count).unwrap();
    let mut ragged = RaggedExchange::new(&graph).unwrap();
    let send = vec![vec![world.rank(); count]; edges];
    let (flat, mut flat_result) = (send.concat(), vec![0; edges * count]);
    let mut result: Vec<_> = (0..edges).map(|_| Vec::with_capacity(count)).collect();
    let exchanges = || {
        for _ in 0..10 {
            fixed.exchange_into(&flat, &mut flat_result).unwrap();
            ragged.exchange_into(&send, &mut result).unwrap();
        }
    };
    assert_eq!(allocations(exchanges), 0);
    let expected: Vec<_> = graph.sources().iter().map(|&source| vec![source; count]).collect();
    assert!(result == expected && flat_result == expected.concat());
}

#[test]
fn running_allocates_nothing_in_shared_memory() {
    on_ranks([3], running_allocates_nothing);
}

#[test]
fn running_allocates_nothing_over_mpi() {
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(running_allocates_nothing);
}

#[test]
fn only_neighbours_take_part_and_a_fast_sender_cannot_overtake() {
    on_ranks([3], |world| {
        let destinations: &[usize] = if world.rank() == 0 { &[1] } else { &[] };
        let graph = Graph::from_destinations(world, destinations).unwrap();
        let mut plan = RaggedExchange::new(&graph).unwrap();
        for round in 0..50 {
            let message = vec![round; round % 4];
            if world.rank() == 0 {
                assert!(plan.exchange(&[message]).unwrap().is_empty());
            } else if world.rank() == 1 {
                sleep(Duration::from_micros(200));
                assert_eq!(plan.exchange(&[[]; 0]).unwrap(), [message]);
            }
        }
    });
}

#[test]
fn mistakes_are_errors_and_leave_the_plan_usable() {
    use ErrorKind::{Disagreement, Length, Limit, PeerLeft};
    on_ranks([3], |world| {
        let graph = doubly_complete(world);
        let counts = NeighbourExchange::<u8>::new(&graph, on_last(world, 5, 4));
        assert_shared_error(world, counts, Disagreement, &["rank 2", "5", "4"]);
        let absurd = NeighbourExchange::<u64>::new(&graph, 1 << 60);
        assert_shared_error(world, absurd, Limit, &["1152921504606846976"]);
        let types = match world.rank() {
            2 => RaggedExchange::<f32>::new(&graph).map(drop),
            _ => RaggedExchange::<u32>::new(&graph).map(drop),
        };
        assert_shared_error(world, types, Disagreement, &["rank 2", "f32", "u32"]);

        let mut fixed = NeighbourExchange::new(&graph, 1).unwrap();
        let mut ragged = RaggedExchange::new(&graph).unwrap();
        let me = world.rank();
        if me == 2 {
            assert_error(fixed.exchange(&[9; 5]), Length, &["`send` has 5", "need 6"]);
            assert_error(fixed.exchange_into(&[9; 6], &mut [0; 7]), Length, &["`receive` has 7"]);
            assert_error(ragged.exchange(&[[9]; 2]), Length, &["2 messages for 6 edges"]);
            assert_error(ragged.exchange_into(&[[9]; 6], &mut []), Length, &["`receive` has 0"]);
        }
        assert_eq!(fixed.exchange(&[me; 6]).unwrap(), [0, 0, 1, 1, 2, 2]);
        assert_eq!(ragged.exchange(&[[me]; 6]).unwrap().concat(), [0, 0, 1, 1, 2, 2]);

        if me == 2 {
            drop(fixed);
        } else {
            assert_error(fixed.exchange(&[me; 6]), PeerLeft, &["rank"]);
        }
    });
}
