//! Scattering and gathering whole arrays.

use comm_core::testing::on_ranks;
use comm_halo::Wrap::Bounded;
use comm_halo::{Communicator, Decomposition, ErrorKind, Halo};

use crate::misuse::refused;
use crate::oracle::{self, Case, Cell, Source};

fn check<const D: usize>(world: &Communicator, case: &Case<D>, root: usize) {
    let tiles = Decomposition::new(world, case.shape(), case.wrap, case.splits()).unwrap();
    let halo =
        Halo::<f32, D>::builder(&tiles).widths(case.widths).padding(case.padding).build().unwrap();
    let cells = case.shape().iter().product();
    let global = (world.rank() == root).then(|| (0..cells).map(oracle::value).collect::<Vec<_>>());

    let mut array = vec![0; halo.padded_len()];
    halo.scatter(root, global.as_deref().unwrap_or_default(), &mut array).unwrap();
    let owned = |cell: &(bool, Cell)| match *cell {
        (true, Cell { source: Source::Copy(number), .. }) => oracle::value(number),
        _ => 0,
    };
    assert!(array.iter().copied().eq(case.windows()[world.rank()].iter().map(owned)), "{case:?}");
    assert_eq!(halo.gather(root, &array).unwrap(), global);
}

/// Large enough to travel in several slabs, which do not line up with the tiles.
fn check_large<const D: usize>(world: &Communicator, shape: [usize; D]) {
    let tiles = Decomposition::balanced(world, shape, [Bounded; D]).unwrap();
    let halo = Halo::<u32, D>::builder(&tiles).build().unwrap();
    let global: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
    let mut array = halo.allocate(0).unwrap();
    halo.scatter(0, &global, &mut array).unwrap();
    let owned = halo.owned_rows(&array).flatten().map(|&cell| u64::from(cell));
    assert!(owned.eq(tiles.owned_ranges().flatten()));
    assert!(halo.gather(0, &array).unwrap() == (world.rank() == 0).then_some(global));
}

#[test]
fn arrays_go_out_and_come_back() {
    on_ranks([1, 3, 6], |world| {
        let size = world.size();
        for root in [0, size - 1] {
            Case::<1>::random(size, 3, 4).iter().for_each(|case| check(world, case, root));
            Case::<2>::random(size, 3, 6).iter().for_each(|case| check(world, case, root));
            Case::<3>::random(size, 2, 4).iter().for_each(|case| check(world, case, root));
        }
        check_large(world, [200_003]);
        check_large(world, [701, 997]);

        let tiles = Decomposition::balanced(world, [6, 6], [Bounded; 2]).unwrap();
        let halo = Halo::<u8, 2>::builder(&tiles).build().unwrap();
        let mut array = halo.allocate(1_u8).unwrap();
        let last = usize::from(world.rank() == size - 1);
        refused(world, halo.gather(size, &array), ErrorKind::InvalidArgument, &["root"]);
        refused(world, halo.gather(0, &array[last..]), ErrorKind::Length, &["slice"]);
        refused(world, halo.scatter(0, &[2; 35], &mut array), ErrorKind::Length, &["36", "35"]);
        refused(world, halo.scatter(0, &[2; 36], &mut array[last..]), ErrorKind::Length, &[]);
        if size > 1 {
            refused(world, halo.gather(last, &array), ErrorKind::Disagreement, &["root"]);
        }
        assert!(array.iter().all(|&cell| cell == 1));
    });
}
