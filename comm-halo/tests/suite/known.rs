//! Results worked out elsewhere: PetaVision's layouts, `numpy.pad`'s modes, and sums of ones.

use comm_core::testing::on_ranks;
use comm_halo::Boundary::{Constant, Edge, Mirror, Reflect, Untouched};
use comm_halo::Split::{Even, Whole};
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::op::{Max, Sum};
use comm_halo::{Decomposition, Halo, HaloBuilder, Side};

use crate::window::TRANSPORTS;

/// This rank's padded array after an exchange of the global array 1, 2, 3, ...
fn counted<const D: usize>(builder: HaloBuilder<i32, D>) -> Vec<i32> {
    let [packed, datatypes] = TRANSPORTS.map(|transport| {
        let mut halo = builder.clone().transport(transport).build().unwrap();
        let cells: usize = halo.decomposition().shape().iter().product();
        let mut array = vec![-1; halo.padded_len()];
        halo.scatter(0, &(1..=cells as i32).collect::<Vec<_>>(), &mut array).unwrap();
        halo.exchange(&mut array).unwrap();
        array
    });
    assert_eq!(packed, datatypes);
    packed
}

#[test]
fn petavision_layouts() {
    on_ranks([4], |world| {
        let tiles = Decomposition::balanced(world, [4, 4], [Bounded; 2]).unwrap();
        let mirrored = [
            [1, 1, 2, 3, 1, 1, 2, 3, 5, 5, 6, 7, 9, 9, 10, 11],
            [2, 3, 4, 4, 2, 3, 4, 4, 6, 7, 8, 8, 10, 11, 12, 12],
            [5, 5, 6, 7, 9, 9, 10, 11, 13, 13, 14, 15, 13, 13, 14, 15],
            [6, 7, 8, 8, 10, 11, 12, 12, 14, 15, 16, 16, 14, 15, 16, 16],
        ];
        assert_eq!(counted(Halo::builder(&tiles).boundary(Mirror)), mirrored[world.rank()]);

        // Left 1, right 2, top 3 (wider than a tile) and bottom 0: the rows and columns seen.
        let rows = [[2, 1, 0, 0, 1], [0, 0, 1, 2, 3]][world.rank() / 2];
        let columns = [[0, 0, 1, 2, 3], [1, 2, 3, 3, 2]][world.rank() % 2];
        let plane = rows.map(|row| columns.map(|column| 4 * row + column)).concat();
        let unequal = Halo::builder(&tiles).widths([(3, 0), (1, 2)]).boundary(Mirror);
        assert_eq!(counted(unequal), plane.iter().map(|cell| cell + 1).collect::<Vec<_>>());

        // The same as [batch][y][x][feature], with two batches of three features.
        let splits = [Whole, Even(2), Even(2), Whole];
        let tiles = Decomposition::new(world, [2, 4, 4, 3], [Bounded; 4], splits).unwrap();
        let layer = Halo::builder(&tiles).widths([(0, 0), (3, 0), (1, 2), (0, 0)]).boundary(Mirror);
        let cells = (0..2).flat_map(|batch| plane.iter().map(move |cell| 16 * batch + cell));
        let expected: Vec<_> = cells.flat_map(|cell| [1, 2, 3].map(|f| 3 * cell + f)).collect();
        assert_eq!(counted(layer), expected);
    });
}

#[test]
fn numpy_modes_and_reverse_sums_on_one_rank() {
    on_ranks([1], |world| {
        let line = Decomposition::balanced(world, [3], [Bounded]).unwrap();
        let padded = |rule| counted(Halo::builder(&line).widths([(7, 4)]).boundary(rule));
        assert_eq!(padded(Untouched), [-1, -1, -1, -1, -1, -1, -1, 1, 2, 3, -1, -1, -1, -1]);
        assert_eq!(padded(Constant(9)), [9, 9, 9, 9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9]);
        assert_eq!(padded(Edge), [1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]);
        assert_eq!(padded(Mirror), [1, 1, 2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]);
        assert_eq!(padded(Reflect), [2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]);

        let cell = Decomposition::balanced(world, [1, 1], [Bounded; 2]).unwrap();
        let corners = Halo::builder(&cell)
            .boundary_at(0, Side::Low, Constant(7))
            .boundary_at(1, Side::Low, Constant(8))
            .boundary_at(1, Side::High, Edge);
        assert_eq!(counted(corners), [8, 7, 7, 8, 1, 1, -1, -1, -1]);

        let torus = Decomposition::balanced(world, [3, 3], [Periodic; 2]).unwrap();
        let mut halo = Halo::<f64, 2>::builder(&torus).build().unwrap();
        let mut ones = [1.0; 25];
        halo.reverse(&mut ones, Sum).unwrap();
        assert_eq!(halo.gather(0, &ones).unwrap().unwrap(), [4., 2., 4., 2., 1., 2., 4., 2., 4.]);
    });
}

#[test]
fn reverse_combines_in_order_of_rank_whoever_is_late() {
    on_ranks([4], |world| {
        // Rank 1 owns the only cell, and every other rank has one ghost of it.
        let splits = [comm_halo::Split::Lengths(&[0, 1, 0, 0])];
        let tiles = Decomposition::new(world, [1], [Periodic], splits).unwrap();
        let mut halo = Halo::<(f64, u8), 1>::builder(&tiles).widths([(0, 1)]).build().unwrap();
        for late in 0..4 {
            // In order, ((1 + 2) + 1e16) - 1e16 rounds to 4, and then a half survives.
            let mut values = [&[1e16][..], &[1.0, 2.0], &[-1e16], &[0.5]][world.rank()].to_vec();
            let mut ranks = vec![world.rank() as u8; halo.padded_len()];
            if world.rank() == late {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            halo.reverse(&mut (&mut values, &mut ranks), Sum).unwrap();
            assert!(world.rank() != 1 || (values[0], ranks[0]) == (4.5, 7), "{values:?} {ranks:?}");
            halo.reverse(&mut (&mut values, &mut ranks), Max).unwrap();
            assert!(world.rank() != 1 || (values[0], ranks[0]) == (1e16, 7));
        }
    });
}
