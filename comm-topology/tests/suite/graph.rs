//! Building graphs: what each rank learns, and what is refused.

use comm_core::testing::on_ranks;
use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{Cartesian, Compass, ErrorKind, Graph, NeighbourExchange};

use crate::support::{assert_shared_error, on_last};

#[test]
fn edges_are_found_and_mistakes_are_shared() {
    use ErrorKind::{Disagreement, InvalidArgument};
    on_ranks([3], |world| {
        let destinations: &[usize] = [&[2, 1, 2, 0][..], &[], &[1]][world.rank()];
        let sources: &[usize] = [&[0][..], &[0, 2], &[0, 0]][world.rank()];

        let beyond = Graph::from_destinations(world, on_last(world, &[7], destinations));
        assert_shared_error(world, beyond, InvalidArgument, &["rank 2", "7"]);
        let listing =
            |last: &[usize]| Graph::new(world, on_last(world, last, sources), destinations);
        let details = ["from rank 0 to rank 2", "sender lists 2", "receiver 1"];
        assert_shared_error(world, listing(&[0]), InvalidArgument, &details);
        assert_shared_error(
            world,
            listing(&[0, 0, 1]),
            InvalidArgument,
            &["from rank 1 to rank 2"],
        );
        assert_shared_error(world, listing(&[0, 0, 9]), InvalidArgument, &["source 9", "3 ranks"]);
        let line = Cartesian::balanced(world, [Bounded]).unwrap();
        let stencils = Graph::from_offsets(&line, &[[on_last(world, -1, 1)]]);
        assert_shared_error(world, stencils, Disagreement, &["rank 2", "[[-1]]"]);

        let graph = Graph::from_destinations(world, destinations).unwrap();
        assert_eq!((graph.sources(), graph.destinations()), (sources, destinations));
    });
}

/// MPI's own neighbour collectives swap left and right on periodic axes of one or two ranks.
#[test]
fn a_stencil_matches_messages_by_direction() {
    on_ranks([1, 2, 4, 6], |world| {
        for wrap in [[Periodic; 2], [Bounded, Periodic], [Bounded; 2]] {
            let grid = Cartesian::balanced(world, wrap).unwrap();
            let graph = Graph::from_offsets(&grid, &Compass::ALL.map(Compass::offset)).unwrap();
            let (mut send, mut expected) = (Vec::new(), Vec::new());
            for way in Compass::ALL {
                send.extend(grid.neighbour(way.offset()).map(|_| [world.rank(), way as usize]));
                let behind = grid.neighbour(way.opposite().offset());
                expected.extend(behind.map(|source| [source, way as usize]));
            }
            let mut plan = NeighbourExchange::new(&graph, 1).unwrap();
            assert_eq!(plan.exchange(&send).unwrap(), expected);
        }
    });
}
