//! The baseline of the reproducible sums: a sum in whatever order the processor likes best.

use std::array::from_fn;
use std::ops::Add;

/// A cache line of values, which is also the widest vector.
const LINE: usize = 64;
const ACCUMULATORS: usize = 4;
/// How far ahead to prefetch, in bytes.
const AHEAD: usize = 2048;

/// `f32` or `f64`.
pub(crate) trait Number: bytemuck::Pod + Add<Output = Self> {
    /// The values in a cache line.
    type Line: bytemuck::Pod + AsRef<[Self]>;

    /// The lane-by-lane sum.
    fn add_lines(a: Self::Line, b: Self::Line) -> Self::Line;
}

macro_rules! number {
    ($($float:ty)+) => {$(
        impl Number for $float {
            type Line = [$float; LINE / size_of::<$float>()];

            #[inline(always)]
            fn add_lines(a: Self::Line, b: Self::Line) -> Self::Line {
                from_fn(|lane| a[lane] + b[lane])
            }
        }
    )+};
}

number!(f32 f64);

/// Sums the rows with the widest vectors that the processor has. Software prefetch helps beyond
/// the caches and hurts within them, so benchmarks enter both forms.
pub(crate) fn sum<'a, T: Number, const PREFETCH: bool>(rows: impl Iterator<Item = &'a [T]>) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512<T>(sum: impl FnOnce() -> T) -> T {
            sum()
        }
        #[target_feature(enable = "avx2")]
        fn avx2<T>(sum: impl FnOnce() -> T) -> T {
            sum()
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the feature.
            return unsafe {
                avx512(
                    #[inline(always)]
                    || sum_rows::<T, PREFETCH>(rows),
                )
            };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature.
            return unsafe {
                avx2(
                    #[inline(always)]
                    || sum_rows::<T, PREFETCH>(rows),
                )
            };
        }
    }
    sum_rows::<T, PREFETCH>(rows)
}

#[inline(always)]
fn sum_rows<'a, T: Number, const PREFETCH: bool>(rows: impl Iterator<Item = &'a [T]>) -> T {
    let lanes = LINE / size_of::<T>();
    let mut sums = [bytemuck::Zeroable::zeroed(); ACCUMULATORS];
    let mut ends = T::zeroed();
    for row in rows {
        // No load straddles two cache lines.
        let (head, row) = row.split_at(row.as_ptr().align_offset(LINE).min(row.len()));
        let (body, tail) = row.split_at(row.len() / lanes * lanes);
        let (groups, lines) = bytemuck::cast_slice::<T, T::Line>(body).as_chunks::<ACCUMULATORS>();
        for group in groups {
            for (sum, line) in sums.iter_mut().zip(group) {
                if PREFETCH {
                    prefetch(std::ptr::from_ref(line).cast::<i8>().wrapping_add(AHEAD));
                }
                *sum = T::add_lines(*sum, *line);
            }
        }
        sums[0] = lines.iter().fold(sums[0], |sum, &line| T::add_lines(sum, line));
        ends = ends + (in_order(head) + in_order(tail));
    }
    let line = T::add_lines(T::add_lines(sums[0], sums[1]), T::add_lines(sums[2], sums[3]));
    let (low, high) = line.as_ref().split_at(lanes / 2);
    ends + (in_order(low) + in_order(high))
}

#[inline(always)]
fn in_order<T: Number>(values: &[T]) -> T {
    values.iter().fold(T::zeroed(), |sum, &value| sum + value)
}

#[inline(always)]
fn prefetch(_address: *const i8) {
    // SAFETY: a prefetch of any address is harmless, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
    }
}
