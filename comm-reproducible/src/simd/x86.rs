//! AVX-512 and AVX2.
//!
//! A fold adds two rearrangements of its operands. The first stages, which do most of the work,
//! stay within 128-bit lanes. Some put the higher index on the left, which changes no bits but
//! those of a NaN, and every NaN is made canonical in the end.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{ExactSimd, Simd, Watched};

macro_rules! instruction_set {
    ($name:ident: $($feature:tt),+) => {
        /// Proof that the processor has these instructions.
        #[derive(Clone, Copy, Debug)]
        pub struct $name(());

        impl $name {
            #[inline]
            pub(super) fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
            }

            #[inline(always)]
            pub(crate) fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                // SAFETY: only `detect` makes a `self`, and it has found these features.
                unsafe { enabled(kernel) }
            }
        }
    };
}

instruction_set!(Avx512: "avx512f", "avx512dq", "avx512vl");
instruction_set!(Avx2: "avx2", "fma");

#[inline(always)]
pub(super) fn prefetch(address: *const i8) {
    // SAFETY: every x86-64 processor has the instruction, and no address makes it fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
}

/// Keeps the compiler from turning a blend, which any port can run, into a shuffle.
#[inline(always)]
fn hidden_mask(mut mask: u8) -> u8 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg_byte) mask, options(pure, nomem, nostack)) };
    mask
}

/// Keeps the compiler from turning a fold into a horizontal addition, which is slower.
#[inline]
#[target_feature(enable = "avx")]
fn hidden(mut vector: __m256d) -> __m256d {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) vector, options(pure, nomem, nostack)) };
    vector
}

/// Defines methods on vectors whose bodies are register-only intrinsics of `Self`'s features.
macro_rules! methods {
    ($(fn $name:ident $([$stage:ident])? ($($vector:ident),+) $body:block)+) => {$(
        #[inline(always)]
        fn $name(self, $($stage: u32,)? $($vector: Self::Vector),+) -> Self::Vector {
            // SAFETY: `self` proves that the processor has the instructions; none touches memory.
            unsafe { $body }
        }
    )+};
}

impl Simd<f64> for Avx512 {
    type Vector = __m512d;

    methods! {
        fn mul(a, b) { _mm512_mul_pd(a, b) }
        fn fold[stage](a, b) {
            let (x, y) = match stage {
                0 => (_mm512_mask_blend_pd(hidden_mask(0xAA), a, b), _mm512_shuffle_pd::<0x55>(a, b)),
                1 => {
                    let others = _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13);
                    (_mm512_mask_blend_pd(0xCC, a, b), _mm512_permutex2var_pd(a, others, b))
                }
                _ => (_mm512_mask_blend_pd(hidden_mask(0xF0), a, b), _mm512_shuffle_f64x2::<0x4E>(a, b)),
            };
            _mm512_add_pd(x, y)
        }
    }
}

impl Simd<f32> for Avx512 {
    type Vector = __m512;

    methods! {
        fn mul(a, b) { _mm512_mul_ps(a, b) }
        fn fold[stage](a, b) {
            let (x, y) = match stage {
                0 | 1 => (_mm512_shuffle_ps::<0x88>(a, b), _mm512_shuffle_ps::<0xDD>(a, b)),
                _ => (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xDD>(a, b)),
            };
            _mm512_add_ps(x, y)
        }
    }
}

impl ExactSimd for Avx512 {
    methods! {
        fn add(a, b) { _mm512_add_pd(a, b) }
        fn sub(a, b) { _mm512_sub_pd(a, b) }
        fn and(a, b) { _mm512_and_pd(a, b) }
        fn sub_on_multiplier(a, b, one) { _mm512_fmsub_pd(a, one, b) }
        fn or_difference(seen, a, b) {
            // One instruction, which the compiler does not find once the loop is unrolled.
            let [seen, a, b] = bytemuck::cast([seen, a, b]);
            _mm512_castsi512_pd(_mm512_ternarylogic_epi64::<0xF6>(seen, a, b))
        }
    }

    #[inline(always)]
    fn watch(self, sum: __m512d) -> Watched<__m512d> {
        Watched { sum, witness: sum }
    }

    /// The sum rounds up and the witness down, so they stay equal only while neither rounds.
    #[inline(always)]
    fn add_watched(self, to: &mut Watched<__m512d>, term: __m512d, one: __m512d) {
        const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
        const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
        // SAFETY: `self` proves that the processor has the instructions; none touches memory.
        unsafe {
            to.sum = _mm512_add_round_pd::<UP>(to.sum, term);
            to.witness = _mm512_fmadd_round_pd::<DOWN>(term, one, to.witness);
        }
    }

    #[inline(always)]
    fn rounded(self, watched: &Watched<__m512d>) -> __m512d {
        self.or_difference(self.splat(0.0), watched.sum, watched.witness)
    }
}

impl Simd<f64> for Avx2 {
    type Vector = __m256d;

    methods! {
        fn mul(a, b) { _mm256_mul_pd(a, b) }
        fn fold[stage](a, b) {
            let (x, y) = match stage {
                0 => (hidden(_mm256_blend_pd::<0xA>(a, b)), _mm256_shuffle_pd::<0x5>(a, b)),
                _ => (_mm256_blend_pd::<0xC>(a, b), _mm256_permute2f128_pd::<0x21>(a, b)),
            };
            _mm256_add_pd(x, y)
        }
    }
}

impl Simd<f32> for Avx2 {
    type Vector = __m256;

    methods! {
        fn mul(a, b) { _mm256_mul_ps(a, b) }
        fn fold[stage](a, b) {
            let (x, y) = match stage {
                0 | 1 => (_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xDD>(a, b)),
                _ => (_mm256_blend_ps::<0xF0>(a, b), _mm256_permute2f128_ps::<0x21>(a, b)),
            };
            _mm256_add_ps(x, y)
        }
    }
}

impl ExactSimd for Avx2 {
    methods! {
        fn add(a, b) { _mm256_add_pd(a, b) }
        fn sub(a, b) { _mm256_sub_pd(a, b) }
        fn and(a, b) { _mm256_and_pd(a, b) }
        fn sub_on_multiplier(a, b, one) { _mm256_fmsub_pd(a, one, b) }
        fn or_difference(seen, a, b) { _mm256_or_pd(seen, _mm256_xor_pd(a, b)) }
    }
}
