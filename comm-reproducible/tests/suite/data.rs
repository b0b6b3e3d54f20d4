//! Seeded inputs that are the same on every rank, and the oracle for exact sums.

use std::fmt::Debug;
use std::ops::Range;
use std::str::FromStr;

use comm_reproducible::{Communicator, Error, ErrorKind, Float, IndexMap};
use num_bigint::BigInt;

pub(crate) trait Real: Float + FromStr<Err: Debug> + Debug {
    const BITS: u64 = 8 * size_of::<Self>() as u64;
    const FRACTION_BITS: u64;
    /// The exponent field of an infinity.
    const EXPONENTS: u64 = (1 << (Self::BITS - 1 - Self::FRACTION_BITS)) - 1;

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn nearest(value: f64) -> Self;
}

macro_rules! real {
    ($($float:ident)+) => {$(
        impl Real for $float {
            const FRACTION_BITS: u64 = Self::MANTISSA_DIGITS as u64 - 1;

            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            fn nearest(value: f64) -> Self {
                value as _
            }
        }
    )+};
}

real!(f32 f64);

/// SplitMix64. Ranks must draw the same cases and cannot shrink them apart, which rules out proptest.
pub(crate) struct Random(pub u64);

impl Random {
    pub(crate) fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.word() % limit as u64) as usize
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|i| items.swap(i, self.below(i + 1)));
    }

    /// Values of either sign whose exponent fields lie in `exponents`.
    pub(crate) fn floats<T: Real>(&mut self, len: usize, exponents: Range<u64>) -> Vec<T> {
        let mut float = || {
            let exponent = exponents.start + self.word() % (exponents.end - exponents.start);
            let others = self.word() & !(T::EXPONENTS << T::FRACTION_BITS);
            T::with_bits(others | exponent << T::FRACTION_BITS)
        };
        (0..len).map(|_| float()).collect()
    }

    /// Values near 1, so that every one of them shows in the bits of the sum.
    pub(crate) fn moderate<T: Real>(&mut self, len: usize) -> Vec<T> {
        self.floats(len, T::EXPONENTS / 2 - 4..T::EXPONENTS / 2 + 4)
    }

    /// Mostly moderate values; else subnormals, zeros, overflow, or a few infinities and NaNs.
    pub(crate) fn awkward<T: Real>(&mut self, len: usize) -> Vec<T> {
        match self.below(10) {
            0 => self.floats(len, 0..2),
            1 => self.floats(len, T::EXPONENTS - 3..T::EXPONENTS),
            2 => (0..len).map(|_| [T::neg_zero(), T::zero()][self.below(len + 1) / len]).collect(),
            3 | 4 if len > 0 => {
                let mut values = self.moderate(len);
                for _ in 0..=self.below(2) {
                    let specials =
                        [T::infinity(), T::neg_infinity(), T::with_bits(!self.word() | !0 << 9)];
                    values[self.below(len)] = specials[self.below(3)];
                }
                values
            }
            _ => self.moderate(len),
        }
    }

    /// Cuts `0..len` at random, and deals the ranges out of order to some of the ranks.
    pub(crate) fn map(&mut self, world: &Communicator, len: usize) -> IndexMap {
        let cuts = [1, world.size(), 40][self.below(3)];
        let mut ends: Vec<usize> = (0..cuts).map(|_| self.below(len + 1)).chain([0, len]).collect();
        ends.sort_unstable();
        let mut ranges: Vec<_> = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();
        self.shuffle(&mut ranges);
        ranges.retain(|_| self.below(world.size()) == world.rank());
        IndexMap::from_local_ranges(world, ranges).unwrap()
    }
}

pub(crate) fn bits<T: Real>(values: &[T]) -> Vec<u64> {
    values.iter().map(|value| value.bits()).collect()
}

pub(crate) fn local_part<T: Copy>(map: &IndexMap, all: &[T]) -> Vec<T> {
    map.local_ranges().flatten().map(|index| all[index as usize]).collect()
}

pub(crate) fn products<T: Copy + std::ops::Mul<Output = T>>(x: &[T], y: &[T]) -> Vec<T> {
    x.iter().zip(y).map(|(&x, &y)| x * y).collect()
}

/// Neither associative nor commutative, so any other order gives another result.
pub(crate) fn scramble(left: u64, right: u64) -> u64 {
    Random(left).word() ^ right.rotate_left(7)
}

/// Adds big integers, and leaves the rounding to the standard library's decimal parser.
pub(crate) fn exact_sum<T: Real>(values: &[T]) -> T {
    let special = values.iter().filter(|x| !x.is_finite()).fold(T::zero(), |sum, &x| sum + x);
    if special.is_nan() {
        return T::with_bits((2 * T::EXPONENTS + 1) << (T::FRACTION_BITS - 1));
    } else if special.is_infinite() {
        return special;
    } else if values.iter().all(|x| x.is_zero()) {
        return values.iter().copied().reduce(|a, b| a + b).unwrap_or(T::zero());
    }
    let scaled = |x: &T| {
        let (significand, exponent, sign) = x.integer_decode();
        (BigInt::from(significand) * sign) << (exponent + 1075)
    };
    let total: BigInt = values.iter().map(scaled).sum();
    let places = 1075 - total.trailing_zeros().unwrap_or(0).min(1075) as u32;
    let digits = (total >> (1075 - places)) * BigInt::from(5).pow(places);
    format!("{digits}e-{places}").parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in {error}");
}
