//! Adds to a run of cells, a group at a time. A group with any trouble is done again cell by cell.

use super::{SumArray, is_coarse};
use crate::exact::pair::Pair;
use crate::float_mode::in_default_mode;
use crate::simd::{CACHE_LINE, Load};
use crate::{Float, with_wide_vectors};

/// The cells of a long row that are checked together.
const GROUP: usize = 16;
/// A shorter row is not worth a call.
const LONG_ROW: usize = 2 * GROUP;
/// A row this long gains from starting its groups at a cache line.
const VERY_LONG_ROW: usize = 1024;
/// How far ahead to prefetch the terms, in bytes.
const AHEAD: usize = 1024;

impl<T: Float> SumArray<T> {
    /// Adds each `terms[i]` to cell `first + i`, with SIMD.
    ///
    /// # Panics
    ///
    /// If the row reaches beyond the last cell. Nothing is added then.
    #[inline(always)]
    #[track_caller]
    pub fn add_row(&mut self, first: usize, terms: &[T]) {
        if first >= (self.len() + 1).saturating_sub(terms.len()) {
            refuse_row(first, terms.len(), self.len());
        }
        if terms.len() >= LONG_ROW {
            return self.add_long_row(first, terms);
        }
        let (couples, last) = terms.as_chunks();
        for (index, &[left, right]) in couples.iter().enumerate() {
            let (cell, couple) = (first + 2 * index, [left.widened(), right.widened()]);
            // SAFETY: the row has been checked, and the two vectors are equally long.
            let (sums, excesses) = unsafe {
                let (sums, excesses) = (self.sums.as_mut_ptr(), self.excesses.as_mut_ptr());
                (&mut *sums.add(cell).cast(), &mut *excesses.add(cell).cast())
            };
            if !try_add::<T, 2>(sums, excesses, couple) {
                self.add_unfit(cell, couple[0]);
                self.add_unfit(cell + 1, couple[1]);
            }
        }
        if let [term] = *last {
            self.add(first + terms.len() - 1, term);
        }
    }

    #[inline(never)]
    fn add_long_row(&mut self, mut cell: usize, mut terms: &[T]) {
        in_default_mode(|| {
            if terms.len() >= VERY_LONG_ROW {
                let head = self.sums[cell..].as_ptr().align_offset(CACHE_LINE).min(GROUP);
                (0..head).for_each(|index| self.add(cell + index, terms[index]));
                (cell, terms) = (cell + head, &terms[head..]);
            }
            while !terms.is_empty() {
                let (sums, excesses) = (&mut self.sums[cell..], &mut self.excesses[cell..]);
                let added = with_wide_vectors(
                    #[inline(always)]
                    move || add_groups(sums, excesses, terms),
                );
                let end = terms.len().min(added + GROUP);
                (added..end).for_each(|index| self.add(cell + index, terms[index]));
                (cell, terms) = (cell + end, &terms[end..]);
            }
        });
    }

    /// Adds the pairs of an array of the same length.
    pub(super) fn add_pairs(&mut self, other: &Self) {
        let mut cell = 0;
        while cell < self.len() {
            let (sums, excesses) = (&mut self.sums[cell..], &mut self.excesses[cell..]);
            let theirs = [&other.sums[cell..], &other.excesses[cell..]];
            cell += with_wide_vectors(
                #[inline(always)]
                move || merge_groups(sums, excesses, theirs),
            );
            let end = self.len().min(cell + GROUP);
            (cell..end).for_each(|cell| self.add_pair(cell, other.pair(cell)));
            cell = end;
        }
    }
}

#[cold]
#[track_caller]
fn refuse_row(first: usize, terms: usize, len: usize) -> ! {
    panic!("a row of {terms} terms from cell {first} on does not fit an array of {len} sums")
}

/// Stops at the first group that is short or has trouble, and returns how many terms it added.
#[inline(always)]
fn add_groups<T: Float>(sums: &mut [f64], excesses: &mut [f64], terms: &[T]) -> usize {
    let cells = sums.as_chunks_mut().0.iter_mut().zip(excesses.as_chunks_mut().0);
    let mut added = 0;
    for ((sums, excesses), terms) in cells.zip(terms.as_chunks::<GROUP>().0) {
        bytemuck::cast_slice::<T, u8>(terms).prefetch(AHEAD);
        let mut wide = [0.0; GROUP];
        for lane in 0..GROUP {
            wide[lane] = terms[lane].into();
        }
        let is_narrow = const { T::PRECISION < f64::MANTISSA_DIGITS };
        if !(is_narrow && try_add_to_sums(sums, wide) || try_add::<T, GROUP>(sums, excesses, wide))
        {
            break;
        }
        added += GROUP;
    }
    added
}

/// Adds all of the terms or none, and says which.
#[inline(always)]
fn try_add<T: Float, const N: usize>(
    sums: &mut [f64; N],
    excesses: &mut [f64; N],
    terms: [f64; N],
) -> bool {
    let (mut new_sums, mut new_excesses, mut fit) = (*sums, *excesses, true);
    for lane in 0..N {
        let (pair, is_exact) = Pair { sum: sums[lane], excess: excesses[lane] }.plus(terms[lane]);
        (new_sums[lane], new_excesses[lane]) = (pair.sum, pair.excess);
        fit &= is_exact & is_coarse::<T>(terms[lane]);
    }
    if fit {
        (*sums, *excesses) = (new_sums, new_excesses);
    }
    fit
}

/// The same, if the excesses can stay as they are. A double has room for most sums of `f32`.
#[inline(always)]
fn try_add_to_sums(sums: &mut [f64; GROUP], terms: [f64; GROUP]) -> bool {
    let (mut new, mut trouble) = (*sums, 0);
    for lane in 0..GROUP {
        let (sum, term) = (sums[lane], terms[lane]);
        new[lane] = sum + term;
        // An exact sum gives each operand back. A term of `-0.0` does not, and must mark the excess.
        trouble |= (new[lane] - sum).to_bits() ^ term.to_bits();
        trouble |= ((new[lane] - term).to_bits() ^ sum.to_bits()) << 1;
    }
    if trouble == 0 {
        *sums = new;
    }
    trouble == 0
}

/// As [`add_groups`], for the halves of other pairs.
#[inline(always)]
fn merge_groups(sums: &mut [f64], excesses: &mut [f64], theirs: [&[f64]; 2]) -> usize {
    let cells = sums.as_chunks_mut().0.iter_mut().zip(excesses.as_chunks_mut().0);
    let others = theirs[0].as_chunks::<GROUP>().0.iter().zip(theirs[1].as_chunks::<GROUP>().0);
    let mut merged = 0;
    for ((sums, excesses), (other_sums, other_excesses)) in cells.zip(others) {
        let (mut new_sums, mut new_excesses, mut fit): ([_; GROUP], [_; GROUP], _) =
            (*sums, *excesses, true);
        for lane in 0..GROUP {
            let other = Pair { sum: other_sums[lane], excess: other_excesses[lane] };
            let pair = Pair { sum: sums[lane], excess: excesses[lane] }.merged(other);
            (new_sums[lane], new_excesses[lane]) = (pair.sum, pair.excess);
            fit &= !pair.is_unfit();
        }
        if !fit {
            break;
        }
        (*sums, *excesses) = (new_sums, new_excesses);
        merged += GROUP;
    }
    merged
}
