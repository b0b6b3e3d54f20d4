//! Derived tilings, against the rule of who owns what, cell by cell.

use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{ErrorKind, Split, Tiling, Wrap};

/// Every way to cut an axis into three tiles of up to four cells.
fn axes(wrap: Wrap) -> impl Iterator<Item = Tiling<1>> {
    (0..125).map(move |number| {
        let lengths = [number % 5, number / 5 % 5, number / 25];
        Tiling::new(3, [lengths.iter().sum()], [wrap], [Split::Lengths(&lengths)]).unwrap()
    })
}

fn owners(tiling: &Tiling<1>) -> Vec<usize> {
    (0..3).flat_map(|rank| tiling.range(0, rank).map(move |_| rank)).collect()
}

#[test]
fn faces_and_levels_stay_with_their_cells() {
    for cells in axes(Bounded) {
        let ours = owners(&cells);
        let faces = [&ours[..], &[ours.last().copied().unwrap_or(0)]].concat();
        assert_eq!(owners(&cells.staggered([0]).unwrap()), faces);
        assert_eq!(cells.staggered([]).unwrap(), cells);
        for factor in 1..6 {
            let coarse: Vec<_> = ours.chunks(factor).map(|children| children[0]).collect();
            assert_eq!(owners(&cells.coarsened([factor]).unwrap()), coarse);
            let fine = cells.refined([factor]).unwrap();
            assert!(owners(&fine).into_iter().eq(ours.iter().flat_map(|&it| vec![it; factor])));
            assert_eq!(fine.coarsened([factor]).unwrap(), cells);
        }
    }
    axes(Periodic).for_each(|cells| assert_eq!(cells.staggered([0]).unwrap(), cells));
}

#[test]
fn faces_keep_the_grid_of_their_cells() {
    let cells = Tiling::balanced(6, [64, 64], [Bounded; 2]).unwrap();
    assert_eq!(Tiling::balanced(6, [64, 65], [Bounded; 2]).unwrap().grid().shape(), [2, 3]);
    let faces = cells.staggered([1]).unwrap();
    assert_eq!((faces.shape(), faces.grid().shape()), ([64, 65], [3, 2]));

    let channel = Tiling::balanced(65_536, [999, 1000, 7], [Bounded, Periodic, Bounded]).unwrap();
    let derived = channel.coarsened([2, 3, 1]).unwrap().staggered([2, 1, 0]).unwrap();
    assert_eq!((derived.shape(), derived.grid()), ([501, 334, 8], channel.grid()));
}

#[test]
fn bad_axes_and_factors_are_refused() {
    let cells = Tiling::balanced(2, [1 << 31, 1 << 31], [Bounded; 2]).unwrap();
    let longest = Tiling::balanced(2, [isize::MAX as usize, 1], [Bounded; 2]).unwrap();
    for (result, kind, words) in [
        (cells.staggered([2]), ErrorKind::InvalidArgument, "below 2, unlike 2"),
        (cells.staggered([1, 1]), ErrorKind::InvalidArgument, "unlike 1"),
        (cells.coarsened([2, 0]), ErrorKind::InvalidArgument, "[2, 0]"),
        (cells.refined([0, 2]), ErrorKind::InvalidArgument, "[0, 2]"),
        (cells.refined([1, 2]), ErrorKind::Limit, "4294967296"),
        (cells.refined([1, usize::MAX]), ErrorKind::Limit, "axis 1"),
        (longest.staggered([0]), ErrorKind::Limit, "9223372036854775808"),
    ] {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}
