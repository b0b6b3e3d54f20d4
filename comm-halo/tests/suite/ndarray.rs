//! `ndarray`'s arrays as fields.

use comm_core::testing::on_ranks;
use comm_halo::{Decomposition, ErrorKind, Halo, Wrap};
use ndarray::{Array2, ArrayRef2, ShapeBuilder};

#[test]
fn arrays_and_views_are_fields_if_their_shape_and_layout_are_right() {
    on_ranks([2], |world| {
        let tiles = Decomposition::balanced(world, [8, 3], [Wrap::Periodic; 2]).unwrap();
        let mut halo = Halo::<usize, 2>::builder(&tiles).build().unwrap();
        let global = Array2::from_shape_fn([8, 3], |(r, c)| 10 * r + c);
        let first = tiles.tile()[0].start;
        let expected =
            Array2::from_shape_fn([6, 5], |(r, c)| global[[(first + r + 7) % 8, (c + 2) % 3]]);

        let mut stale = Array2::zeros(halo.padded().shape());
        halo.scatter(0, &global, &mut stale).unwrap();
        let [mut owned, mut viewed, mut borrowed] = [(); 3].map(|()| stale.clone());
        halo.exchange(&mut owned).unwrap();
        halo.start(&stale.view()).unwrap().finish(&mut viewed.view_mut()).unwrap();
        halo.exchange(&mut borrowed as &mut ArrayRef2<usize>).unwrap();
        assert!(owned == expected && viewed == expected && borrowed == expected);

        let mut pair = Halo::<(usize, u8), 2>::builder(&tiles).build().unwrap();
        pair.exchange(&mut (&mut stale, [0; 30])).unwrap();
        assert_eq!(stale, expected);

        let transposed = halo.exchange(&mut Array2::zeros([5, 6])).unwrap_err();
        assert_eq!(transposed.kind(), ErrorKind::Length);
        assert!(transposed.to_string().contains("[5, 6], but must have [6, 5]"));
        let by_columns = halo.exchange(&mut Array2::zeros([6, 5].f())).unwrap_err();
        assert_eq!(by_columns.kind(), ErrorKind::InvalidArgument);
    });
}
