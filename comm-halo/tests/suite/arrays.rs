//! Arrays that know their layout, in every kind of exchange.

use std::fmt::Debug;

use comm_core::testing::on_ranks;
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::op::Sum;
use comm_halo::{
    Array, Communicator, Decomposition, ErrorKind, Halo, Layout, Redistribution, Result, Split,
    Transport,
};

use crate::misuse::refused;
use crate::oracle::{self, Case};
use crate::window::signed;

fn check(world: &Communicator, case: &Case<2>, transport: Transport) {
    let tiles = Decomposition::new(world, case.shape(), case.wrap, case.splits()).unwrap();
    let mut halo = signed(&tiles, case).transport(transport).build().unwrap();
    let (rank, windows) = (world.rank(), case.windows());
    let before = Array::from_vec(&halo, oracle::before(rank, &windows[rank])).unwrap();
    let exchanged = oracle::exchanged(rank, &windows[rank]);
    assert_eq!((before.owned(), before.padded()), (halo.owned(), halo.padded()));
    assert_eq!((before.tile(), before.global_shape()), (tiles.tile(), case.shape()));

    let [mut blocking, mut started, mut reversed] = [(); 3].map(|()| before.clone());
    halo.exchange(&mut blocking).unwrap();
    halo.start(&started).unwrap().finish(&mut started).unwrap();
    halo.reverse(&mut reversed, Sum).unwrap();
    assert_eq!([blocking.as_slice(), started.as_slice()], [&exchanged[..]; 2], "{case:?}");
    assert_eq!(reversed.into_vec(), oracle::accumulated(&windows)[rank], "{case:?}");
    assert!(halo.padded().cells().all(|(index, at)| blocking[index] == exchanged[at]));

    let [rows, columns] = case.shape();
    let value = |[y, x]: [isize; 2]| oracle::value(y as usize * columns + x as usize);
    let global: Vec<_> = (0..rows * columns).map(oracle::value).collect();
    assert_eq!(halo.gather(0, &before).unwrap(), (rank == 0).then(|| global.clone()));
    let [mut scattered, mut filled] = [(); 2].map(|()| Array::new(&halo, 0).unwrap());
    halo.scatter(0, &global, &mut scattered).unwrap();
    filled.fill_with(value);
    assert_eq!(scattered.as_slice(), filled.as_slice());
    assert!(filled.owned_rows().eq(before.owned_rows()));

    let other = Decomposition::balanced(world, case.shape(), case.wrap).unwrap();
    let layout = Layout::from(&other).padded([(0, 1), (2, 0)]).permuted([1, 0]);
    let mut plan = Redistribution::<i64>::new(&halo, layout.clone()).unwrap();
    let mut transposed = Array::new(layout, 0).unwrap();
    plan.forward(&before, &mut transposed).unwrap();
    assert!(transposed.owned().cells().all(|([x, y], _)| transposed[[x, y]] == value([y, x])));
    let ([height, width], [rows, columns]) = (case.shape(), other.tile());
    assert_eq!((transposed.global_shape(), transposed.tile()), ([width, height], [columns, rows]));
    scattered.fill(0);
    plan.backward(&transposed, &mut scattered).unwrap();
    assert_eq!(scattered.as_slice(), filled.as_slice());
}

#[test]
fn arrays_are_fields_of_their_plans() {
    fn shareable<T: Send + Sync>() {}
    shareable::<Array<f64, 3>>();
    on_ranks([1, 3, 6], |world| {
        let transports = [Transport::Packed, Transport::Datatypes].into_iter().cycle();
        for (case, transport) in Case::random(world.size(), 3, 8).iter().zip(transports) {
            check(world, case, transport);
        }
    });
}

#[track_caller]
fn mixed_up(result: Result<impl Debug>, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn another_layout_is_an_error_on_every_rank() {
    on_ranks([1, 3, 4], |world| {
        let cells = Decomposition::balanced(world, [8, 8], [Bounded; 2]).unwrap();
        let [across, down] = [1, 0].map(|axis| cells.staggered([axis]).unwrap());
        let mut halo = Halo::<f64, 2>::builder(&across).build().unwrap();
        let mut pair = Halo::<(f64, f64), 2>::builder(&across).build().unwrap();
        let mut plan = Redistribution::<f64>::new(&halo, &across).unwrap();
        let (mut right, mut bare) =
            (Array::new(&halo, 1.0).unwrap(), Array::new(&across, 1.0).unwrap());

        let padded = |tiles| Layout::from(tiles).padded([(1, 1); 2]);
        let mut wrong = vec![
            (padded(&down), "of [9, 8]"),
            // Most ranks have the same tile in both.
            (padded(&cells), "of [8, 8]"),
            (padded(&across).padded([(2, 0), (1, 1)]), "[(2, 0), (1, 1)]"),
            (padded(&across).permuted([1, 0]), "order [1, 0]"),
        ];
        if world.size() == 3 {
            let splits = [Split::Lengths(&[3, 2, 3]), Split::Whole];
            let recut = Decomposition::new(world, [8, 9], [Bounded; 2], splits).unwrap();
            let words = ["other ranks' tiles differ", "[3..5, 0..9]", "[5..8, 0..9]"];
            wrong.push((Layout::from(&recut).padded([(1, 1); 2]), words[world.rank()]));
        }
        for (layout, theirs) in wrong {
            let words = &["of [8, 9], padded by [(1, 1), (1, 1)];", theirs];
            let mut array = Array::new(layout, 7.0).unwrap();
            mixed_up(halo.exchange(&mut array), words);
            mixed_up(halo.start(&array), words);
            mixed_up(halo.start(&right).unwrap().finish(&mut array), words);
            mixed_up(halo.reverse(&mut array, Sum), words);
            mixed_up(pair.exchange(&mut (&mut right, &mut array)), words);
            mixed_up(plan.forward(&array, &mut bare), words);
            mixed_up(plan.backward(&bare, &mut array), words);
            refused(world, halo.gather(0, &array), ErrorKind::InvalidArgument, &words[..1]);
            let scattered = halo.scatter(0, &[0.0; 72], &mut array);
            refused(world, scattered, ErrorKind::InvalidArgument, &words[..1]);
            assert!(array.as_slice().iter().all(|&cell| cell == 7.0));
        }
        halo.exchange(&mut right).unwrap();
        pair.exchange(&mut (&mut right, &mut halo.allocate(0.0).unwrap())).unwrap();

        // The global array of a scatter has no tiles, but it has a shape.
        let scattered = halo.scatter(0, &Array::new(&down, 0.0).unwrap(), &mut right);
        refused(world, scattered, ErrorKind::InvalidArgument, &["[8, 9] cells", "of [9, 8]"]);
        assert_eq!(halo.scatter(0, &bare, &mut right).is_ok(), world.size() == 1);

        assert_eq!(Array::from_vec(&halo, vec![0; 3]).unwrap_err().kind(), ErrorKind::Length);
        mixed_up(Array::new(padded(&cells).permuted([1, 1]), 0), &["permutation"]);
        assert!(Array::new(&cells.refined([1 << 28; 2]).unwrap(), 0_u64).is_err());
        let coarsest = cells.coarsened([1, 1 << 32]).unwrap_err();
        assert!(coarsest.to_string().contains("axis 1 would be 4294967296/1"), "{coarsest}");
    });
}

#[test]
fn ranks_that_derive_differently_cannot_build_a_plan() {
    on_ranks([3], |world| {
        let last = usize::from(world.rank() == 2);
        let cells = Decomposition::balanced(world, [8, 8], [Bounded, Periodic]).unwrap();
        let same_shape = [cells.clone(), cells.coarsened([2, 1]).unwrap().refined([2, 1]).unwrap()];
        for tiles in [
            cells.staggered([last]).unwrap(),
            cells.coarsened([2, 4 + last]).unwrap(),
            same_shape[last].clone(),
        ] {
            let built = Halo::<u8, 2>::builder(&tiles).build();
            refused(world, built, ErrorKind::Disagreement, &["rank 2"]);
            let built = Redistribution::<u8>::new(&tiles, &tiles);
            refused(world, built, ErrorKind::Disagreement, &["rank 2"]);
        }
        // More than any MPI has communicators.
        let derived: Vec<_> = (0..70_000).map(|_| cells.staggered([0]).unwrap()).collect();
        Halo::<u8, 2>::builder(&derived[69_999]).build().unwrap();
    });
}
