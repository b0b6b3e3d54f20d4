//! The types that can be summed, and what the kernels need to know about them.

use comm_core::Element;
use num_complex::Complex;
use num_traits::Num;

use crate::piece::{EitherFloat, Piece, Stored};
use crate::simd::Backend;
use crate::tree::kernel;

/// A type with built-in tree sums and dot products: `f32`, `f64` and their complex numbers.
///
/// This trait is sealed. Other types are reduced with a closure.
pub trait Summand: Element + Arithmetic {}

/// A type with exact sums and dot products: `f32` and `f64`. This trait is sealed.
pub trait Float: Summand + Format {}

pub trait Arithmetic: Num + Copy + Send + Sync {
    /// Replaces any NaN by the canonical one, since processors differ in which they propagate.
    fn canonical(self) -> Self;

    /// The tree sum of a block: a power of two of terms, at most [`kernel::MAX_BLOCK`].
    fn block_sum(backend: Backend, block: impl Piece<Self>) -> Self;
}

/// An IEEE 754 binary format no wider than `f64`.
pub trait Format: Into<f64> + num_traits::Float {
    /// Bits in the significand, the implicit one included.
    const PRECISION: u32;
    /// The smallest subnormal is 2 to this power.
    const MIN_UNIT: i32;

    /// The non-negative number with these bits, or infinity if they are beyond the finite ones.
    fn saturating_from_bits(bits: u64) -> Self;

    /// The same terms, for a kernel that is not generic.
    fn either(stored: Stored<'_, Self>) -> EitherFloat<'_>;
}

macro_rules! float {
    ($float:ident, nan: $nan:literal, kernel: $kernel:path, either: $variant:ident) => {
        impl Summand for $float {}
        impl Summand for Complex<$float> {}
        impl Float for $float {}

        impl Arithmetic for $float {
            #[inline]
            fn canonical(self) -> Self {
                if self.is_nan() { Self::from_bits($nan) } else { self }
            }

            #[inline(always)]
            fn block_sum(backend: Backend, block: impl Piece<Self>) -> Self {
                kernel::sum(backend, block, $kernel)
            }
        }

        impl Format for $float {
            const PRECISION: u32 = Self::MANTISSA_DIGITS;
            const MIN_UNIT: i32 = Self::MIN_EXP - Self::MANTISSA_DIGITS as i32;

            #[inline]
            fn saturating_from_bits(bits: u64) -> Self {
                Self::from_bits(bits.min(Self::INFINITY.to_bits().into()) as _)
            }

            #[inline]
            fn either(stored: Stored<'_, Self>) -> EitherFloat<'_> {
                EitherFloat::$variant(stored)
            }
        }
    };
}

float!(f32, nan: 0x7FC0_0000, kernel: kernel::sum_f32, either: F32);
float!(f64, nan: 0x7FF8_0000_0000_0000, kernel: kernel::sum_f64, either: F64);

impl<T: Arithmetic> Arithmetic for Complex<T> {
    fn canonical(self) -> Self {
        Self::new(self.re.canonical(), self.im.canonical())
    }

    #[inline]
    fn block_sum(_: Backend, block: impl Piece<Self>) -> Self {
        kernel::reduce(block, &|left, right| left + right)
    }
}
