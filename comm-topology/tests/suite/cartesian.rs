//! Real Cartesian communicators, with MPI's own topology functions as the oracle.

use comm_core::testing::on_ranks;
use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{Cartesian, ErrorKind, Shift, sparse_exchange};
use mpi::ffi;

use crate::support::{assert_shared_error, cells, on_last};

/// Compares every rank's coordinates, and this rank's shifts, with what MPI says.
fn check_against_mpi<const D: usize>(cartesian: &Cartesian<D>) {
    let (raw, grid) = (cartesian.communicator().as_raw(), cartesian.grid());
    let (mut shape, mut periodic, mut here) = ([0; D], [0; D], [0; D]);
    // SAFETY: the communicator is live, and each array has the `D` entries announced.
    unsafe {
        ffi::MPI_Cart_get(
            raw,
            D as i32,
            shape.as_mut_ptr(),
            periodic.as_mut_ptr(),
            here.as_mut_ptr(),
        )
    };
    assert_eq!(shape.map(|n| n as usize), grid.shape());
    assert_eq!(periodic.map(|flag| if flag == 0 { Bounded } else { Periodic }), grid.wrap());
    assert_eq!(here.map(|n| n as usize), cartesian.coordinates());

    for rank in 0..grid.size() {
        let mut coordinates = [0; D];
        // SAFETY: the rank exists, and the array has the `D` entries announced.
        unsafe { ffi::MPI_Cart_coords(raw, rank as i32, D as i32, coordinates.as_mut_ptr()) };
        assert_eq!(coordinates.map(|n| n as usize), grid.coordinates(rank));
    }

    for offset in cells([(); D].map(|()| 0..7)).iter().map(|cell| cell.map(|n| n as isize - 3)) {
        let target: [i32; D] = std::array::from_fn(|axis| here[axis] + offset[axis] as i32);
        let exists = (0..D).all(|a| periodic[a] != 0 || (0..shape[a]).contains(&target[a]));
        let expected = exists.then(|| {
            let mut rank = -1;
            // SAFETY: there are `D` coordinates, in range on every bounded axis.
            unsafe { ffi::MPI_Cart_rank(raw, target.as_ptr(), &mut rank) };
            rank as usize
        });
        assert_eq!(cartesian.neighbour(offset), expected, "{offset:?} on {grid:?}");
    }

    for (axis, step) in (0..D).flat_map(|axis| (-9..=9).map(move |step| (axis, step))) {
        let (mut source, mut destination) = (0, 0);
        // SAFETY: the axis exists, and both results are valid for writes.
        unsafe { ffi::MPI_Cart_shift(raw, axis as i32, step, &mut source, &mut destination) };
        // `MPI_PROC_NULL` is negative.
        let [source, destination] = [source, destination].map(|rank| usize::try_from(rank).ok());
        let offset = std::array::from_fn(|a| if a == axis { step as isize } else { 0 });
        assert_eq!(
            cartesian.shift(offset),
            Shift { source, destination },
            "{offset:?} on {grid:?}"
        );
    }
}

/// Checks who is in the sub-grid, by having each member tell all others its rank in the parent.
fn check_sub_grid<const K: usize>(cartesian: &Cartesian<3>, axes: [usize; K]) -> Vec<usize> {
    let (sub_grid, me) = (cartesian.sub_grid(axes).unwrap(), cartesian.communicator().rank());
    check_against_mpi(&sub_grid);
    assert_eq!(sub_grid.coordinates(), axes.map(|axis| cartesian.coordinates()[axis]));
    assert_eq!(sub_grid.grid().wrap(), axes.map(|axis| cartesian.grid().wrap()[axis]));

    let to_all = (0..sub_grid.grid().size()).map(|member| (member, [me]));
    let heard = sparse_exchange(sub_grid.communicator(), to_all).unwrap();
    let members: Vec<_> = heard.into_iter().flat_map(|(_, rank)| rank).collect();
    assert_eq!(members, cartesian.grid().sub_grid_ranks(me, axes).unwrap().collect::<Vec<_>>());
    members
}

#[test]
fn grids_and_sub_grids_agree_with_mpi() {
    on_ranks([1, 6, 7], |world| {
        let size = world.size();
        let shapes = cells([(); 3].map(|()| 1..size + 1));
        for shape in shapes.into_iter().filter(|shape| shape.iter().product::<usize>() == size) {
            for wrap in [[Periodic, Bounded, Periodic], [Bounded, Periodic, Bounded]] {
                let cartesian = Cartesian::new(world, shape, wrap).unwrap();
                assert_eq!(cartesian.communicator().rank(), world.rank());
                check_against_mpi(&cartesian);
                check_sub_grid(&cartesian, [1]);
                check_sub_grid(&cartesian, [2, 0]);
            }
        }
    });
}

#[test]
fn a_periodic_cube_has_diagonals_and_faces() {
    on_ranks([8], |world| {
        let cube = Cartesian::balanced(world, [Periodic; 3]).unwrap();
        check_against_mpi(&cube);
        assert_eq!(cube.shift([1, 1, 0]).destination, Some(world.rank() ^ 6));
        assert_eq!(cube.neighbours().count(), 26);
        assert_eq!(check_sub_grid(&cube, [0, 1]), [0, 2, 4, 6].map(|rank| rank + world.rank() % 2));
    });
}

#[test]
fn mistakes_are_the_same_error_on_every_rank() {
    use ErrorKind::{Disagreement, InvalidArgument, Limit};
    on_ranks([3], |world| {
        let new = |shape, wrap| Cartesian::new(world, shape, [wrap; 2]);
        assert_shared_error(world, new([2, 2], Bounded), InvalidArgument, &["4 ranks", "3"]);
        assert_shared_error(world, new([usize::MAX, 3], Bounded), Limit, &["limit"]);
        let shapes = new(on_last(world, [1, 3], [3, 1]), Bounded);
        assert_shared_error(world, shapes, Disagreement, &["rank 2", "[1, 3]", "[3, 1]"]);
        let wraps = new([3, 1], on_last(world, Periodic, Bounded));
        assert_shared_error(world, wraps, Disagreement, &["rank 2", "Periodic", "Bounded"]);

        let grid = new([3, 1], Bounded).unwrap();
        assert_shared_error(world, grid.sub_grid([0, 0]), InvalidArgument, &["[0, 0]"]);
        let axes = grid.sub_grid([on_last(world, 1, 0)]);
        assert_shared_error(world, axes, Disagreement, &["rank 2", "[0]", "[1]"]);
        assert_eq!(grid.sub_grid([0]).unwrap().communicator().size(), 3);
    });
}
