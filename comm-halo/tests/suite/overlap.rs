//! Start, poll and finish; abandoned exchanges; and that running a plan allocates nothing.

use comm_collectives::Collectives;
use comm_core::testing::{Job, allocations, on_ranks};
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::op::Sum;
use comm_halo::{Boundary, Communicator, Decomposition, ErrorKind, Halo, Transport};

use crate::window::TRANSPORTS;

/// A plan on a torus with faces of `long` cells.
pub(crate) struct Torus {
    pub(crate) halo: Halo<i64, 2>,
}

impl Torus {
    pub(crate) fn new(world: &Communicator, long: usize, transport: Transport) -> Self {
        let splits = [comm_halo::Split::Auto, comm_halo::Split::Whole];
        let tiles = Decomposition::new(world, [7, long], [Periodic; 2], splits).unwrap();
        Self { halo: Halo::builder(&tiles).transport(transport).build().unwrap() }
    }

    /// The whole window in this `round`.
    pub(crate) fn exchanged(&self, round: i64) -> Vec<i64> {
        let [rows, columns] = self.halo.decomposition().shape().map(|n| n as isize);
        let number = |[r, c]: [isize; 2]| r.rem_euclid(rows) * columns + c.rem_euclid(columns);
        self.halo.padded().cells().map(|(index, _)| 100 * number(index) as i64 + round).collect()
    }

    /// The same with ghosts of -1.
    pub(crate) fn stale(&self, round: i64) -> Vec<i64> {
        let (window, mut array) = (self.exchanged(round), vec![-1; self.halo.padded_len()]);
        self.halo.owned().cells().for_each(|(_, offset)| array[offset] = window[offset]);
        array
    }

    pub(crate) fn assert_usable(&mut self) {
        let mut array = self.stale(99);
        self.halo.exchange(&mut array).unwrap();
        assert!(array == self.exchanged(99));
    }
}

fn ghosts_are_the_cells_as_they_were_at_the_start(torus: &mut Torus) {
    let (mut array, mut expected) = (torus.stale(0), torus.exchanged(0));
    torus.halo.owned_rows_mut(&mut expected).for_each(|row| row.fill(5));
    let pending = torus.halo.start(&array).unwrap();
    array.fill(5);
    pending.finish(&mut array).unwrap();
    assert!(array == expected);
}

fn abandoned_exchanges_harm_nobody(world: &Communicator, torus: &mut Torus) {
    for round in 0..12 {
        let (mut array, expected) = (torus.stale(round), torus.exchanged(round));
        let pending = torus.halo.start(&array).unwrap();
        match (round as usize * (world.rank() + 1)) % 5 {
            0 => drop(pending),
            1 => {
                #[expect(clippy::forget_non_drop, reason = "must stay sound if it gains a `Drop`")]
                std::mem::forget(pending);
            }
            2 => assert_eq!(pending.finish(&mut array[1..]).unwrap_err().kind(), ErrorKind::Length),
            _ => {
                pending.finish(&mut array).unwrap();
                assert!(array == expected, "round {round}");
            }
        }
    }
    torus.assert_usable();
}

fn plans_finish_in_any_order(world: &Communicator, first: &mut Torus, second: &mut Torus) {
    let (mut a, mut b) = (first.stale(1), second.stale(2));
    let (pending_a, pending_b) = (first.halo.start(&a).unwrap(), second.halo.start(&b).unwrap());
    let mut both = [(pending_a, &mut a), (pending_b, &mut b)];
    both.rotate_left(world.rank() % 2);
    both.into_iter().for_each(|(pending, array)| pending.finish(array).unwrap());
    assert!(a == first.exchanged(1) && b == second.exchanged(2));
}

/// Rank 0 starts before a barrier that the others pass first.
fn poll_tells_when_the_neighbours_have_started(world: &Communicator, torus: &mut Torus) {
    let mut array = torus.stale(3);
    if world.rank() > 0 {
        world.barrier().unwrap();
    }
    let mut pending = torus.halo.start(&array).unwrap();
    if world.rank() == 0 {
        assert_eq!(pending.poll().unwrap(), world.size() == 1);
        world.barrier().unwrap();
    }
    while !pending.poll().unwrap() {
        std::thread::yield_now();
    }
    assert!(pending.poll().unwrap());
    pending.finish(&mut array).unwrap();
    assert!(array == torus.exchanged(3));
}

fn split_exchanges(world: &Communicator) {
    for (transport, long) in TRANSPORTS.into_iter().flat_map(|t| [(t, 3), (t, 10_000)]) {
        let [mut first, mut second] = [(); 2].map(|()| Torus::new(world, long, transport));
        ghosts_are_the_cells_as_they_were_at_the_start(&mut first);
        abandoned_exchanges_harm_nobody(world, &mut first);
        plans_finish_in_any_order(world, &mut first, &mut second);
        poll_tells_when_the_neighbours_have_started(world, &mut first);

        if transport == Transport::Packed && world.rank() == 1 {
            first.assert_usable();
        } else if transport == Transport::Packed {
            // The split form meets the other rank's blocking one.
            let mut array = first.stale(99);
            first.halo.start(&array).unwrap().finish(&mut array).unwrap();
            assert!(array == first.exchanged(99));
        }

        // An early return drops the plan and the array in flight. The neighbours still get ghosts.
        let (mut array, expected) = (second.stale(4), second.exchanged(4));
        let pending = second.halo.start(&array).unwrap();
        if world.rank() > 0 {
            pending.finish(&mut array).unwrap();
            assert!(array == expected);
        }
    }
}

#[test]
fn split_exchanges_through_shared_memory() {
    on_ranks([1, 2, 5], split_exchanges);
}

#[test]
fn split_exchanges_through_mpi() {
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(split_exchanges);
}

fn allocates_nothing(world: &Communicator) {
    let tiles = Decomposition::balanced(world, [9, 8, 70], [Periodic, Bounded, Periodic]).unwrap();
    for transport in TRANSPORTS {
        let builder = Halo::<(f64, i8), 3>::builder(&tiles).width(2).transport(transport);
        let mut halo = builder.boundary(Boundary::Constant((1.0, 1))).build().unwrap();
        let mut fields = (halo.allocate(0.0).unwrap(), halo.allocate(0).unwrap());
        let count = allocations(|| {
            halo.exchange(&mut fields).unwrap();
            drop(halo.start(&fields).unwrap());
            let mut pending = halo.start(&fields).unwrap();
            pending.poll().unwrap();
            pending.finish(&mut fields).unwrap();
            halo.reverse(&mut fields, Sum).unwrap();
            let rim: usize = halo.rim().map(|region| region.cells().count()).sum();
            assert_eq!(halo.owned_rows(&fields.0).flatten().count(), rim + halo.core().len());
        });
        assert_eq!(count, 0, "{transport:?}");
    }
}

#[test]
fn running_a_plan_allocates_nothing() {
    on_ranks([1, 3], allocates_nothing);
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(allocates_nothing);
}
