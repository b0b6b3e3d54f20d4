//! Every rank's schedule run in one process, against the serially padded array.

use bytemuck::{cast_slice, cast_slice_mut};
use comm_topology::Wrap;
use comm_topology::internal::{Combiner, Constant, OwnCopies, Pack, Reader, Unpack, Writer};

use super::*;
use comm_core::internal::memory::AlignedBytes;

#[path = "../../tests/suite/oracle.rs"]
mod oracle;
use oracle::Case;

fn schedule<const D: usize>(tiling: &Tiling<D>, padding: &Padding<D>, rank: usize) -> Schedule {
    let frame = Frame::around(&tiling.tile(rank), padding.widths).unwrap();
    Schedule::new(tiling, padding, rank, &frame).unwrap()
}

fn pack(part: &Part, array: &[u64]) -> Vec<AlignedBytes> {
    let mut message = vec![AlignedBytes::default(); part.cells.div_ceil(2)];
    Pack { part, message: cast_slice_mut(&mut message) }.field(array);
    message
}

fn add(cells: &mut [u64], ghosts: &[u64]) {
    cells.iter_mut().zip(ghosts).for_each(|(cell, ghost)| *cell += ghost);
}

fn check<const D: usize>(case: &Case<D>) {
    let (tiling, windows) = (case.tiling(), case.windows());
    let rules = case.rules.map(|sides| sides.map(|rule| rule.map(drop)));
    let padding = Padding { widths: case.widths, rules, corners: case.corners, interleave: true };
    let schedules: Vec<_> = (0..windows.len()).map(|r| schedule(&tiling, &padding, r)).collect();
    let before: Vec<_> = windows.iter().enumerate().map(|(r, w)| oracle::before(r, w)).collect();
    let accumulated = oracle::accumulated(&windows);

    for (rank, schedule) in schedules.iter().enumerate() {
        let [mut forward, mut split, mut reverse] = [(); 3].map(|()| before[rank].clone());
        Writer::field(&mut OwnCopies(&schedule.local), &mut forward).unwrap();
        Combiner::field(&mut OwnCopies(&schedule.local), &mut reverse, add).unwrap();
        let kept = pack(&schedule.own.owned, &split);
        let mut own = Unpack { part: &schedule.own.ghosts, message: cast_slice(&kept) };
        Writer::field(&mut own, &mut split).unwrap();
        assert!(forward == split, "rank {rank} of {case:?}");

        for Fill { axis, side, block } in &schedule.fills {
            let Boundary::Constant(value) = case.rules[*axis][*side as usize] else { panic!() };
            Constant { block, values: &value.to_ne_bytes() }.field(&mut forward).unwrap();
        }
        for (peer, link) in &schedule.peers {
            let theirs = &schedules[*peer].peers;
            let back = theirs.binary_search_by_key(&rank, |(rank, _)| *rank);
            let back = &theirs[back.expect("the relation is symmetric")].1;
            assert_eq!(
                (link.ghosts.cells, link.owned.cells),
                (back.owned.cells, back.ghosts.cells)
            );
            assert!(*peer != rank && link.ghosts.cells + link.owned.cells > 0);

            let message = pack(&back.owned, &before[*peer]);
            let mut unpack = Unpack { part: &link.ghosts, message: cast_slice(&message) };
            Writer::field(&mut unpack, &mut forward).unwrap();
            assert_eq!(link.runs.is_some(), back.runs.is_some());
            if let Some((ours, theirs)) = link.runs.as_ref().zip(back.runs.as_ref()) {
                let mut filled = before[*peer].clone();
                Writer::field(&mut OwnCopies(&schedules[*peer].local), &mut filled).unwrap();
                let arrived = ours.ghosts.iter().map(|run| &forward[run.clone()]);
                assert!(
                    arrived.eq(theirs.owned.iter().map(|run| &filled[run.clone()])),
                    "{case:?}"
                );
            }
            let message = pack(&back.ghosts, &before[*peer]);
            let mut unpack = Unpack { part: &link.owned, message: cast_slice(&message) };
            Combiner::field(&mut unpack, &mut reverse, add).unwrap();
        }
        assert!(forward == oracle::exchanged(rank, &windows[rank]), "rank {rank} of {case:?}");
        assert!(reverse == accumulated[rank], "reverse on rank {rank} of {case:?}");
    }
}

#[test]
fn every_tile_is_a_window_on_few_ranks() {
    for ranks in 1..=8 {
        Case::<1>::random(ranks, 12, 300).iter().for_each(check);
        Case::<2>::random(ranks, 6, 150).iter().for_each(check);
        Case::<3>::random(ranks, 3, 30).iter().for_each(check);
        Case::<4>::random(ranks, 2, 5).iter().for_each(check);
    }
}

#[test]
fn every_tile_is_a_window_on_hundreds_of_ranks() {
    for ranks in [128, 210, 360, 729] {
        Case::<1>::random(ranks, 9, 10).iter().for_each(check);
        Case::<2>::random(ranks, 4, 8).iter().for_each(check);
        Case::<3>::random(ranks, 2, 3).iter().for_each(check);
    }
    Case::<4>::random(256, 1, 3).iter().for_each(check);
    Case::<5>::random(108, 1, 2).iter().for_each(check);
}

/// The peers, blocks and cells of the first, middle and last rank, and the steps taken to find them.
fn size_and_work<const D: usize>(grid: [usize; D], wrap: Wrap) -> [[usize; 4]; 3] {
    let splits = grid.map(comm_topology::Split::Even);
    let tiling =
        Tiling::new(grid.iter().product(), grid.map(|n| 8 * n), [wrap; D], splits).unwrap();
    let padding = Padding {
        widths: [(2, 1); D],
        rules: [[Boundary::Mirror; 2]; D],
        corners: true,
        interleave: true,
    };
    [[0; D], grid.map(|n| n / 2), grid.map(|n| n - 1)].map(|coordinates| {
        let Schedule { peers, own, steps, .. } =
            schedule(&tiling, &padding, tiling.grid().rank(coordinates));
        let links = peers.iter().map(|(_, link)| link).chain([&own]);
        let parts = links.flat_map(|link| [&link.owned, &link.ghosts]);
        let blocks = parts.clone().map(|part| part.blocks.len()).sum();
        [peers.len(), blocks, parts.map(|part| part.cells).sum(), steps]
    })
}

#[test]
fn plan_size_and_build_work_do_not_grow_with_the_ranks() {
    for wrap in [Wrap::Periodic, Wrap::Bounded] {
        assert_eq!(size_and_work([65_536], wrap), size_and_work([5], wrap));
        assert_eq!(size_and_work([256, 256], wrap), size_and_work([5, 5], wrap));
        assert_eq!(size_and_work([64, 32, 32], wrap), size_and_work([5, 5, 5], wrap));
        assert_eq!(size_and_work([1 << 15, 1 << 15], wrap), size_and_work([5, 5], wrap));
    }
    let [peers, _, cells, _] = size_and_work([64, 32, 32], Wrap::Periodic)[1];
    assert_eq!((peers, cells), (26, 2 * (11 * 11 * 11 - 8 * 8 * 8)));
}

#[test]
fn faces_alone_need_no_diagonal_peers() {
    let tiling = Tiling::balanced(27, [9; 3], [Wrap::Periodic; 3]).unwrap();
    let padding = Padding {
        widths: [(1, 1); 3],
        rules: [[Boundary::Edge; 2]; 3],
        corners: false,
        interleave: true,
    };
    let peers: Vec<_> = schedule(&tiling, &padding, 13).peers.iter().map(|peer| peer.0).collect();
    assert_eq!(peers, [4, 10, 12, 14, 16, 22]);
}
