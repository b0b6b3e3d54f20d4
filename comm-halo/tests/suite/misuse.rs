//! Mistakes and absurd sizes give errors that name the numbers, and leave things usable.

use comm_collectives::Collectives;
use comm_core::testing::{Job, on_ranks};
use comm_halo::Boundary::{Constant, Edge, Mirror};
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::op::{Named, Sum};
use comm_halo::{Communicator, Decomposition, ErrorKind, Halo, Result, Side, Split, Transport};

use crate::overlap::Torus;
use crate::window::TRANSPORTS;

/// Asserts an error of this `kind` with all these `words`, and the same text on every rank.
#[track_caller]
pub(crate) fn refused<T>(world: &Communicator, result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("an error");
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
    let digest = text.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(31) ^ u64::from(byte));
    let digests: Vec<u64> = world.all_gather(&digest).unwrap();
    assert!(digests.iter().all(|&theirs| theirs == digest), "{text}");
}

#[test]
fn ranks_that_disagree_get_the_same_error_at_build() {
    on_ranks([3], |world| {
        let tiles = Decomposition::balanced(world, [6, 6], [Bounded; 2]).unwrap();
        let usual = Halo::<f64, 2>::builder(&tiles).boundary(Constant(0.0));
        let unusual = [
            (usual.clone().widths([(1, 1), (1, 2)]), "(1, 2)"),
            (usual.clone().boundary_at(1, Side::High, Mirror), "Mirror"),
            (usual.clone().boundary(Constant(-0.0)), "80"),
            (usual.clone().corners(false), "corners: false"),
            (usual.clone().transport(Transport::Datatypes), "Datatypes"),
        ];
        let last = world.rank() == 2;
        for (builder, word) in unusual {
            let built = if last { builder } else { usual.clone() }.build();
            refused(world, built, ErrorKind::Disagreement, &["rank 2", word]);
        }
        let built = if last {
            Halo::<i64, 2>::builder(&tiles).boundary(Constant(0)).build().map(drop)
        } else {
            usual.clone().build().map(drop)
        };
        refused(world, built, ErrorKind::Disagreement, &["rank 2", "i64", "f64"]);
        let shape = Decomposition::balanced(world, [6, 6 + usize::from(last)], [Bounded; 2]);
        refused(world, shape, ErrorKind::Disagreement, &["rank 2", "[6, 7]"]);
        usual.build().unwrap();
    });
}

#[test]
fn types_of_one_name_and_two_sizes_are_refused() {
    on_ranks([2], |world| {
        let tiles = Decomposition::balanced(world, [6], [Bounded]).unwrap();
        macro_rules! build {
            ($bytes:literal) => {{
                #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
                #[repr(C)]
                struct Cell([u8; $bytes]);
                impl comm_halo::Element for Cell {}
                Halo::<Cell, 1>::builder(&tiles).width(1).build().map(drop)
            }};
        }
        let built = if world.rank() == 0 { build!(8) } else { build!(16) };
        refused(world, built, ErrorKind::Disagreement, &["[8] bytes", "[16] bytes"]);
    });
}

#[test]
fn impossible_plans_are_refused_on_every_rank() {
    on_ranks([1, 3], |world| {
        let builder = |shape, splits| {
            let tiles = Decomposition::new(world, shape, [Periodic, Bounded], splits).unwrap();
            Halo::<f64, 2>::builder(&tiles)
        };
        let small = builder([6, 6], [Split::Auto; 2]);
        let invalid = ErrorKind::InvalidArgument;
        let rule = |axis| small.clone().boundary_at(axis, Side::Low, Edge).build();
        refused(world, rule(0), invalid, &["axis 0", "periodic"]);
        refused(world, rule(2), invalid, &["axis 2", "does not exist"]);
        let empty = builder([6, 0], [Split::Auto; 2]).boundary(Mirror);
        refused(world, empty.build(), invalid, &["axis 1 has no cells"]);

        let wide = |widths| small.clone().widths(widths).boundary(Edge).build();
        refused(world, wide([(usize::MAX, 1), (0, 0)]), ErrorKind::Limit, &["widths"]);
        refused(world, wide([(1 << 32, 0), (1 << 32, 0)]), ErrorKind::Limit, &["widths"]);
        refused(world, wide([(0, 0), (1 << 59, 0)]), ErrorKind::Limit, &["bytes"]);
        refused(world, wide([(1 << 40, 0), (0, 0)]), ErrorKind::Limit, &["pieces"]);
        refused(world, wide([(0, 0), (1 << 50, 0)]), ErrorKind::Limit, &["memory"]);

        // Only the last rank's tile is beyond memory: first its faces, then its cells.
        let mut lengths = vec![1; world.size()];
        lengths[world.size() - 1] = 1 << 52;
        let shape = [lengths.iter().sum(), 2];
        let lopsided = builder(shape, [Split::Lengths(&lengths), Split::Whole]);
        refused(world, lopsided.clone().boundary(Edge).build(), ErrorKind::Limit, &["memory"]);
        let halo = lopsided.build().unwrap();
        refused(world, halo.allocate(0.0), ErrorKind::Limit, &["memory"]);

        for transport in TRANSPORTS {
            let long = builder([3, 1 << 52], [Split::Auto, Split::Whole]).transport(transport);
            refused(world, long.build(), ErrorKind::Limit, &["memory"]);
        }
    });
}

fn mistakes_while_running(world: &Communicator) {
    for transport in TRANSPORTS {
        let mut torus = Torus::new(world, 5, transport);
        if world.rank() == 1 {
            let len = torus.halo.padded_len();
            for mut array in [vec![], vec![7; len - 1], vec![7; len + 1]] {
                let errors = [
                    torus.halo.exchange(&mut array).unwrap_err(),
                    torus.halo.start(&array).unwrap_err(),
                    torus.halo.reverse(&mut array, Sum).unwrap_err(),
                ];
                let words = format!("{len} cells, but the slice has {}", array.len());
                for error in errors {
                    assert!(
                        error.kind() == ErrorKind::Length && error.to_string().contains(&words)
                    );
                }
                assert!(array.iter().all(|&cell| cell == 7));
            }
        }
        torus.assert_usable();
    }

    // A bad last field stops the first from being sent or changed.
    let tiles = Decomposition::balanced(world, [6], [Periodic]).unwrap();
    let mut halo = Halo::<(u8, u8), 1>::builder(&tiles).build().unwrap();
    let mut fields = (vec![0, 1, 1, 0], vec![0, 2, 2]);
    assert_eq!(halo.exchange(&mut fields).unwrap_err().kind(), ErrorKind::Length);
    assert_eq!(fields.0, [0, 1, 1, 0]);
    fields = (vec![0, 3, 3, 0], vec![0, 4, 4, 0]);
    halo.exchange(&mut fields).unwrap();
    assert_eq!(fields, (vec![3; 4], vec![4; 4]));

    let mut halo = Halo::<(u8, f64), 1>::builder(&tiles).build().unwrap();
    let mut fields = ([1, 2, 2, 1], [1.0; 4]);
    let not_for_floats: Named = "bor".parse().unwrap();
    let error = halo.reverse(&mut fields, not_for_floats).unwrap_err();
    assert_eq!((error.kind(), fields.0), (ErrorKind::InvalidArgument, [1, 2, 2, 1]));
    halo.reverse(&mut fields, Sum).unwrap();
    assert_eq!(fields, ([1, 3, 3, 1], [1.0, 2.0, 2.0, 1.0]));

    // With a one-sided halo the two could each wait for the other, or each only send.
    for widths in [(1, 1), (1, 0), (0, 1)] {
        let mut halo = Halo::<i32, 1>::builder(&tiles).widths([widths]).build().unwrap();
        let mut array = vec![0; halo.padded_len()];
        let last = world.rank() == 2;
        let result = if last { halo.reverse(&mut array, Sum) } else { halo.exchange(&mut array) };
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Disagreement);
        assert!(error.to_string().contains("rank 2 called `reverse`"), "{error}");
        halo.owned_rows_mut(&mut array).for_each(|row| row.fill(8));
        halo.exchange(&mut array).unwrap();
        assert!(array.iter().all(|&cell| cell == 8));
    }

    for transport in TRANSPORTS {
        let mut torus = Torus::new(world, 5, transport);
        if world.rank() == 1 {
            let mut array = torus.stale(0);
            assert_eq!(torus.halo.exchange(&mut array).unwrap_err().kind(), ErrorKind::PeerLeft);
        }
    }
}

#[test]
fn wrong_lengths_opposite_directions_and_dropped_plans_are_errors() {
    on_ranks([3], mistakes_while_running);
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(mistakes_while_running);
}

#[test]
fn the_watchdog_reports_a_reverse_exchange_against_datatypes() {
    Job::on(2).env("COMM_TIMEOUT", "3").fails(
        |world| {
            let mut torus = Torus::new(world, 5, Transport::Datatypes);
            let mut array = torus.stale(0);
            match world.rank() {
                0 => torus.halo.exchange(&mut array).unwrap(),
                _ => torus.halo.reverse(&mut array, Sum).unwrap(),
            }
        },
        |output| assert!(output.contains("halo exchange at comm-halo/tests/suite/misuse.rs")),
    );
}
