//! An accumulator as bytes: stored, sent, pinned for later releases, and damaged.

use comm_collectives::Collectives;
use comm_core::testing::on_ranks;
use comm_reproducible::{Accumulator, ErrorKind};

use crate::data::{Random, Real, assert_fails, exact_sum};
use crate::exact::hard;

fn bytes_of<T: Real>(terms: &[T]) -> [u8; 276] {
    terms.iter().copied().collect::<Accumulator<T>>().to_bytes()
}

fn stored_halfway<T: Real>() {
    let random = &mut Random(8);
    for len in 0..150 {
        let mut terms = hard::<T>(random, len / 2);
        let (before, after) = terms.split_at(random.below(terms.len() + 1));
        let mut sum = Accumulator::<T>::from_bytes(&bytes_of(before)).unwrap();
        after.iter().for_each(|&term| sum += term);
        assert_eq!(sum.value().bits(), exact_sum(&terms).bits());
        random.shuffle(&mut terms);
        assert_eq!(sum.to_bytes(), bytes_of(&terms));
    }
}

#[test]
fn a_stored_sum_goes_on_unrounded() {
    stored_halfway::<f64>();
    stored_halfway::<f32>();
}

#[test]
fn the_bytes_are_an_element() {
    on_ranks([3], |world| {
        let mine = bytes_of(&[[1e300, 0.5], [-1e300, 0.25], [2.0, 1e-300]][world.rank()]);
        let mut sum = Accumulator::<f64>::new();
        for theirs in world.all_gather(&mine).unwrap() {
            sum += &Accumulator::from_bytes(&theirs).unwrap();
        }
        sum += -2.75;
        assert_eq!(sum.value(), 1e-300);
    });
}

#[test]
fn the_format_stays_as_it_is() {
    // 1 is 2^18 in digit 33, and the least subnormal is 1 in digit 0.
    let mut expected = [0; 276];
    expected[..8].copy_from_slice(&[1, 8, 1, 0, 0xFF, 0xFF, 0xFF, 0xFF]);
    expected[4 + 4 * 33 + 2] = 4;
    assert_eq!(bytes_of(&[1.0, -5e-324]), expected);
    let specials = [&[][..], &[0.0], &[-0.0], &[f32::INFINITY], &[f32::NEG_INFINITY], &[f32::NAN]];
    for (kind, terms) in (0..).zip(specials) {
        let bytes = bytes_of(terms);
        assert_eq!((&bytes[..3], &bytes[3..]), (&[1, 4, kind][..], &[0; 273][..]));
    }
}

#[test]
fn other_bytes_are_refused() {
    let refused = |bytes: &[u8], words| {
        assert_fails(Accumulator::<f32>::from_bytes(bytes), ErrorKind::InvalidData, &[words]);
    };
    let good = bytes_of(&[1.0_f32]);
    refused(&[], "0 of them");
    refused(&good[..272], "272 of them, not 276");
    refused(&bytes_of(&[1.0_f64]), "floats of 8 bytes");
    for (place, byte, words) in
        [(0, 2, "version is 2"), (2, 9, "no terms"), (2, 0, "no terms"), (3, 1, "no"), (4, 1, "no")]
    {
        let mut damaged = good;
        damaged[place] = byte;
        refused(&damaged, words);
    }
    let random = &mut Random(1);
    for _ in 0..200 {
        let mut any: [u8; 276] = std::array::from_fn(|_| random.word() as u8);
        any[..4].copy_from_slice(&[1, 8, 1, 0]);
        assert!(Accumulator::<f64>::from_bytes(&any).unwrap().value().is_infinite());
    }
}
