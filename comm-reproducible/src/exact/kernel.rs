//! The exact sum's fast path: cuts terms into a few slices that add without error.
//!
//! A slice's running sum starts at 1.5 times a power of two far above the terms. Adding a term
//! rounds it to the sum's last place. What was lost is recovered exactly and goes on to the next
//! slice, 42 bits further down. If the first sum never leaves its binade and the last loses
//! nothing, the distances that the sums have moved are the exact total. Both conditions are
//! checked along the way, so a window of slices can be tried on a block without looking at it
//! first, and the running sums carry on from one row to the next.

use std::hint::black_box;

use super::total::Total;
use crate::number::Float;
use crate::piece::{EitherFloat, Piece, Stored, Widened};
use crate::simd::{Backend, CACHE_LINE, ExactSimd, Load, MAX_LANES, Watched, dispatch, lanes};

/// The running sums take 2 to this power vectors before they must be emptied into the total.
const RUN_BITS: u32 = 9;
const RUN: usize = 1 << RUN_BITS;
/// How far the exponent of the first sum lies above that of the largest term.
const HEADROOM: u32 = RUN_BITS + 3;
/// The distance between slices. What one loses is at most 2^-53 of its power of two, and a run of
/// that must move the next by less than half of its own.
const SLICE_BITS: u32 = 53 - RUN_BITS - 2;
/// Blocks that need more slices are added term by term.
const MAX_SLICES: usize = 8;
const MAX_FINITE_EXPONENT: u32 = 2046;
/// A window is guessed from this many terms.
const SAMPLE: usize = 32;
/// After so many runs a window is guessed afresh, in case fewer slices will do by now.
const RUNS_PER_WINDOW: usize = 16;
/// Terms that are computed reach the slices through a buffer of this length.
const BUFFER: usize = 512;
/// How far ahead to prefetch, in bytes. With so much work for each load, the processor does not
/// look far enough ahead by itself to keep main memory busy.
const AHEAD: usize = 4096;

/// Keeps vectors from straddling cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<const N: usize>([f64; N]);

/// Adds pieces to a total, which is complete after [`finish`](Self::finish).
pub(super) struct Adder<'a> {
    backend: Backend,
    slices: Slices<'a>,
    buffer: Option<Aligned<BUFFER>>,
}

impl<'a> Adder<'a> {
    #[inline]
    pub(super) fn new(backend: Backend, total: &'a mut Total) -> Self {
        let sums = [Aligned([0.0; MAX_LANES]); MAX_SLICES];
        Self {
            backend,
            slices: Slices { total, window: None, sums, vectors: 0, runs: 0 },
            buffer: None,
        }
    }

    #[inline(always)]
    pub(super) fn add<T: Float>(&mut self, piece: impl Piece<T>) {
        if piece.len() < MAX_LANES {
            self.slices.total.add_each(piece);
        } else if let Some(stored) = piece.stored() {
            self.slices.add(self.backend, T::either(stored));
        } else {
            self.add_buffered(&piece);
        }
    }

    fn add_buffered<T: Float>(&mut self, piece: &impl Piece<T>) {
        #[expect(
            clippy::unnecessary_lazy_evaluations,
            reason = "zeroing it costs as much as a row"
        )]
        let Aligned(buffer) = self.buffer.get_or_insert_with(|| Aligned([0.0; BUFFER]));
        for part in piece.parts(BUFFER) {
            let buffer = &mut buffer[..part.len()];
            dispatch!(self.backend, |_simd| part.write_to(buffer));
            self.slices.add(self.backend, EitherFloat::F64(Stored::Values(buffer)));
        }
    }

    pub(super) fn finish(&mut self) {
        self.slices.restart(None);
    }
}

/// The bits that the slices cover. It affects speed only.
#[derive(Clone, Copy)]
struct Window {
    /// The biased exponent of the first running sum.
    top: u32,
    slices: usize,
}

impl Window {
    /// The window that is sure to hold a run of such terms.
    #[inline(always)]
    fn around(terms: impl Piece<f64>) -> Result<Self, Unfit> {
        let terms = terms.part(0, terms.len());
        let (mut largest, mut smallest) = (0, u64::MAX);
        for index in 0..terms.len() {
            let magnitude = terms.get(index).to_bits() << 1;
            largest = largest.max(magnitude);
            // Zero wraps around and so does not count.
            smallest = smallest.min(magnitude.wrapping_sub(1));
        }
        let (largest, smallest) = ((largest >> 53) as u32, (smallest >> 53) as u32);
        if largest > MAX_FINITE_EXPONENT {
            return Err(Unfit::NotFinite);
        }
        let top = largest.max(1) + HEADROOM;
        // The last running sum must have an exponent no larger than that of any term.
        let slices = match 1 + top.saturating_sub(smallest.max(1)).div_ceil(SLICE_BITS) as usize {
            ..=2 => 2,
            3 => 3,
            4 | 5 => 5,
            6..=MAX_SLICES => MAX_SLICES,
            _ => return Err(Unfit::Wide),
        };
        if top > MAX_FINITE_EXPONENT { Err(Unfit::Wide) } else { Ok(Self { top, slices }) }
    }

    #[inline(always)]
    fn exponent(self, slice: usize) -> u32 {
        self.top.saturating_sub(slice as u32 * SLICE_BITS).max(1)
    }

    /// Where a running sum starts: in the middle of its binade.
    #[inline(always)]
    fn origin(self, slice: usize) -> f64 {
        f64::from_bits(u64::from(self.exponent(slice)) << 52 | 1 << 51)
    }
}

#[derive(Clone, Copy)]
enum Unfit {
    Wide,
    NotFinite,
}

struct Slices<'a> {
    total: &'a mut Total,
    window: Option<Window>,
    sums: [Aligned<MAX_LANES>; MAX_SLICES],
    /// How many vectors the sums have taken, and how many runs have been started.
    vectors: usize,
    runs: usize,
}

impl Slices<'_> {
    /// Not generic, so that the kernels are compiled once, here, and not in each user's crate.
    fn add(&mut self, backend: Backend, terms: EitherFloat) {
        use EitherFloat::{F32, F64};
        match &terms {
            F64(Stored::Values(terms)) => self.add_blocks(backend, terms),
            F64(Stored::Products(terms)) => self.add_blocks(backend, terms),
            F32(Stored::Values(terms)) => self.add_blocks(backend, &Widened(*terms)),
            F32(Stored::Products(terms)) => self.add_blocks(backend, &Widened(*terms)),
        }
    }

    #[inline(always)]
    fn add_blocks(&mut self, backend: Backend, terms: &impl Load<f64>) {
        // A row usually fits into the run under way.
        if !self.try_add(backend, terms) {
            self.add_in_new_runs(backend, terms);
        }
    }

    #[inline(never)]
    fn add_in_new_runs(&mut self, backend: Backend, terms: &impl Load<f64>) {
        for block in terms.parts(RUN * backend.lanes()) {
            if block.len() < MAX_LANES {
                return self.total.add_each(block);
            }
            self.runs += 1;
            let measure = |terms| dispatch!(backend, |_simd| Window::around(terms));
            let guess = self.window.filter(|_| !self.runs.is_multiple_of(RUNS_PER_WINDOW));
            self.restart(guess.or_else(|| measure(block.part(0, block.len().min(SAMPLE))).ok()));
            if self.try_add(backend, &block) {
                continue;
            }
            let measured = measure(block);
            self.restart(measured.ok());
            match measured {
                Ok(_) => {
                    let added = self.try_add(backend, &block);
                    assert!(added, "exact sums need the processor's default rounding mode");
                }
                Err(Unfit::Wide) => self.total.add_scattered(block),
                Err(Unfit::NotFinite) => self.total.add_each(block),
            }
        }
    }

    /// Ends the run, by adding to the total how far each sum has moved, and starts the next.
    fn restart(&mut self, next: Option<Window>) {
        if let (Some(window), 1..) = (self.window, std::mem::take(&mut self.vectors)) {
            for (slice, Aligned(sum)) in self.sums[..window.slices].iter().enumerate() {
                let origin = window.origin(slice).to_bits() as i64;
                let places = sum.iter().map(|lane| lane.to_bits() as i64 - origin).sum();
                self.total.add_scaled(places, window.exponent(slice) - 1);
            }
        }
        self.window = next;
        let Some(window) = next else { return };
        for (slice, Aligned(sum)) in self.sums[..window.slices].iter_mut().enumerate() {
            sum.fill(window.origin(slice));
        }
    }

    /// Adds the block if the run has room and its window holds it, and says whether it did.
    #[inline(always)]
    fn try_add(&mut self, backend: Backend, block: &impl Load<f64>) -> bool {
        let Some(window) = self.window else { return false };
        let added = match window.slices {
            2 => dispatch!(backend, |simd| self.try_slices::<_, 1>(simd, window, *block)),
            3 => dispatch!(backend, |simd| self.try_slices::<_, 2>(simd, window, *block)),
            5 => dispatch!(backend, |simd| self.try_slices::<_, 4>(simd, window, *block)),
            _ => dispatch!(backend, |simd| self
                .try_slices::<_, { MAX_SLICES - 1 }>(simd, window, *block)),
        };
        if added {
            self.total.note_signs(*block);
        }
        added
    }

    #[inline(always)]
    fn try_slices<S: ExactSimd, const N: usize>(
        &mut self,
        simd: S,
        window: Window,
        block: impl Load<f64>,
    ) -> bool {
        let vectors = self.vectors + block.len().div_ceil(S::LANES);
        if vectors > RUN || block.len() < S::LANES {
            return false;
        }
        let zero = simd.splat(0.0);
        let mut run = Run::<S, N> {
            sums: [zero; N],
            last: simd.watch(self.sums[N].0.as_slice().load(simd, 0)),
            spare: simd.watch(simd.splat(window.origin(N))),
            origin: simd.splat(window.origin(0)),
            // The compiler would turn a multiplication by a visible one back into a subtraction.
            one: simd.splat(black_box(1.0)),
            moved: zero,
        };
        for (sum, stored) in run.sums.iter_mut().zip(&self.sums) {
            *sum = stored.0.as_slice().load(simd, 0);
        }
        let mut unread = block.part(0, block.len());
        while unread.len() >= 2 * S::LANES {
            for line in (0..2 * size_of::<S::Vector>()).step_by(CACHE_LINE) {
                unread.prefetch(AHEAD + line);
            }
            run.add(simd, unread.load(simd, 0));
            std::mem::swap(&mut run.last, &mut run.spare);
            run.add(simd, unread.load(simd, 1));
            std::mem::swap(&mut run.last, &mut run.spare);
            unread = unread.split_at(2 * S::LANES).1;
        }
        if unread.len() >= S::LANES {
            run.add(simd, unread.load(simd, 0));
        }
        if let tail @ 1.. = block.len() % S::LANES {
            let overlapping = block.part(block.len() - S::LANES, S::LANES).load(simd, 0);
            run.add(simd, simd.keep_last(tail, overlapping));
        }
        let spared = simd.sub(run.spare.sum, simd.splat(window.origin(N)));
        simd.add_watched(&mut run.last, spared, run.one);
        if !run.is_exact(simd) {
            return false;
        }
        for (sum, stored) in run.sums.iter().chain([&run.last.sum]).zip(&mut self.sums) {
            stored.0[..S::LANES].copy_from_slice(lanes(sum));
        }
        self.vectors = vectors;
        true
    }
}

/// The running sums in registers: `N` that hand on what they lose, and the last.
struct Run<S: ExactSimd, const N: usize> {
    sums: [S::Vector; N],
    last: Watched<S::Vector>,
    /// Takes turns with the last, whose additions would otherwise wait for each other.
    spare: Watched<S::Vector>,
    origin: S::Vector,
    one: S::Vector,
    /// The bits in which the first sum has ever differed from its origin.
    moved: S::Vector,
}

impl<S: ExactSimd, const N: usize> Run<S, N> {
    #[inline(always)]
    fn add(&mut self, simd: S, mut rest: S::Vector) {
        for sum in &mut self.sums {
            let before = std::mem::replace(sum, simd.add(*sum, rest));
            rest = simd.sub(rest, simd.sub_on_multiplier(*sum, before, self.one));
        }
        simd.add_watched(&mut self.last, rest, self.one);
        self.moved = simd.or_difference(self.moved, self.sums[0], self.origin);
    }

    #[inline(always)]
    fn is_exact(&self, simd: S) -> bool {
        let left_binade = simd.and(self.moved, simd.splat(f64::NEG_INFINITY));
        // A loss of the sign alone is the difference between two zeros.
        let rounded = simd.rounded(&self.last);
        let rounded = simd.or_difference(rounded, simd.rounded(&self.spare), simd.splat(0.0));
        let lost = simd.and(rounded, simd.splat(f64::from_bits(!0 >> 1)));
        let trouble = simd.or_difference(left_binade, lost, simd.splat(0.0));
        lanes::<_, u64>(&trouble).iter().fold(0, |any, bits| any | bits) == 0
    }
}
