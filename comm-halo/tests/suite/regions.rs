//! Regions and rows name the right cells.

use std::array::from_fn;
use std::panic::catch_unwind;

use comm_core::testing::on_ranks;
use comm_halo::{Communicator, Decomposition, Halo, Region, Side, Wrap};

use crate::oracle::{Case, indices};

fn check<const D: usize>(world: &Communicator, case: &Case<D>) {
    let tiles = Decomposition::new(world, case.shape(), case.wrap, case.splits()).unwrap();
    let halo =
        Halo::<u8, D>::builder(&tiles).widths(case.widths).padding(case.padding).build().unwrap();
    let tile = tiles.tile().map(|range| range.start as isize..range.end as isize);
    let (low, high) = (case.widths.map(|w| w.0 as isize), case.widths.map(|w| w.1 as isize));
    // An array in which each cell holds its global index.
    let padding = case.padding.map(|(low, high)| (low as isize, high as isize));
    let mut array =
        indices::<D>(&from_fn(|a| tile[a].start - padding[a].0..tile[a].end + padding[a].1));
    let listed = |region: Region<D>| -> Vec<_> {
        assert!(region.cells().all(|(index, offset)| array[offset] == index));
        assert_eq!(region.len(), region.cells().count());
        assert_eq!(region.is_empty(), region.rows().len() == 0);
        region.cells().map(|(index, _)| index).collect()
    };

    let owned = indices(&tile);
    assert_eq!(listed(halo.padded()), array);
    assert_eq!((listed(halo.owned()), halo.owned().ranges()), (owned.clone(), tile.clone()));
    for (offset, &index) in array.iter().enumerate() {
        assert_eq!(halo.owned().offset(index), owned.contains(&index).then_some(offset));
    }
    assert_eq!(halo.padded().offset([isize::MIN; D]), None);

    let core = indices::<D>(&from_fn(|a| tile[a].start + low[a]..tile[a].end - high[a]));
    assert_eq!(listed(halo.core()), core);
    let mut all: Vec<_> = halo.rim().flat_map(listed).chain(core).collect();
    all.sort_unstable();
    assert_eq!(all, owned);

    for range in [-1..2, 1..isize::MAX, isize::MIN..0, 2..2] {
        let inside = array.iter().copied().filter(|index| index.iter().all(|i| range.contains(i)));
        let within = halo.padded().within(from_fn(|_| range.clone()));
        assert_eq!(listed(within), inside.collect::<Vec<_>>());
    }

    for (axis, len) in case.shape().into_iter().enumerate() {
        let beyond = |side| listed(halo.beyond(axis, side));
        assert!(array.iter().filter(|index| index[axis] < 0).eq(&beyond(Side::Low)));
        assert!(array.iter().filter(|index| index[axis] >= len as isize).eq(&beyond(Side::High)));
    }

    for row in halo.owned().rows() {
        let [before, after] = row.stencil(&array, [low.map(|w| -w), high]);
        for (i, index) in row.of(&array).iter().enumerate() {
            assert_eq!(*index, row.index(i));
            assert_eq!(before[i], from_fn(|a| index[a] - low[a]));
            assert_eq!(after[i], from_fn(|a| index[a] + high[a]));
        }
    }
    assert!(halo.owned_rows(&array).flatten().eq(&owned));
    assert!(halo.owned_rows_mut(&mut array).flatten().map(|index| *index).eq(owned));
}

#[test]
fn regions_cover_what_they_say() {
    on_ranks([1, 4], |world| {
        Case::<1>::random(world.size(), 3, 20).iter().for_each(|case| check(world, case));
        Case::<2>::random(world.size(), 2, 40).iter().for_each(|case| check(world, case));
        Case::<3>::random(world.size(), 1, 40).iter().for_each(|case| check(world, case));
    });
}

#[test]
fn a_stencil_wider_than_the_halo_or_a_wrong_array_panics() {
    on_ranks([1], |world| {
        let tiles = Decomposition::balanced(world, [3, 3], [Wrap::Periodic; 2]).unwrap();
        let halo = Halo::<u8, 2>::builder(&tiles).build().unwrap();
        let row = halo.owned().rows().nth(1).unwrap();
        let message = |shift, array: &[u8]| {
            let panic = catch_unwind(|| row.stencil(array, [shift]).map(<[u8]>::len)).unwrap_err();
            *panic.downcast::<String>().unwrap()
        };
        // The first two would stay inside the slice, and read another row.
        for shift in [[0, 2], [0, -2], [3, 0], [-3, 0], [isize::MIN, 0]] {
            assert!(message(shift, &[0; 25]).contains("beyond the ghosts"));
        }
        assert!(message([0, 0], &[0; 26]).contains("25 cells, but the slice has 26"));
    });
}

#[test]
fn a_diagonal_stencil_without_corners_panics_on_every_row() {
    on_ranks([1], |world| {
        let tiles = Decomposition::balanced(world, [4, 4, 4], [Wrap::Periodic; 3])?;
        let builder = Halo::<u8, 3>::builder(&tiles).widths([(0, 0), (1, 1), (1, 1)]);
        let halo = builder.corners(false).build()?;
        let array = halo.allocate(0)?;
        for row in halo.owned().within([0..3, 0..4, 0..4]).rows() {
            // The first axis has no ghosts, and so no corners.
            assert_eq!(row.stencil(&array, [[1, 1, 0], [1, 0, -1]]), [[0; 4]; 2]);
            let panic = catch_unwind(|| row.stencil(&array, [[0, 1, -1]])).unwrap_err();
            assert!(panic.downcast::<String>().unwrap().contains("[0, 1, -1] needs corner ghosts"));
        }
        Ok(())
    });
}
