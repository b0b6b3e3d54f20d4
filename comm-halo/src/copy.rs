//! The loops that move the cells of a block.

use crate::schedule::{Block, Loop};

const ONCE: Loop = Loop { count: 1, from: 0, to: 0 };

/// Calls `run(from, to, len)` for each contiguous run of `block`, in order.
///
/// Runs of a few cells, which is what the ends of rows are, get loops of their own in which `len` is a
/// constant. Mark `run` `#[inline(always)]`, so that its copy becomes a move and not a call of `memcpy`.
#[inline(always)]
pub(crate) fn for_each_run(block: &Block, mut run: impl FnMut(usize, usize, usize)) {
    let (outer, rows, ends) = match block.loops[..] {
        [ref outer @ .., rows, ends @ Loop { count: 2, .. }] => (outer, rows, ends),
        [ref outer @ .., rows] => (outer, rows, ONCE),
        [] => return run(block.from, block.to, block.run),
    };
    for plane in 0..outer.iter().map(|level| level.count).product() {
        let start = plane_start(block, outer, plane);
        match (block.run, ends.count) {
            (1, 1) => sweep::<false>(start, rows, ends, 1, &mut run),
            (1, _) => sweep::<true>(start, rows, ends, 1, &mut run),
            (2, 1) => sweep::<false>(start, rows, ends, 2, &mut run),
            (2, _) => sweep::<true>(start, rows, ends, 2, &mut run),
            (3, 1) => sweep::<false>(start, rows, ends, 3, &mut run),
            (3, _) => sweep::<true>(start, rows, ends, 3, &mut run),
            (4, 1) => sweep::<false>(start, rows, ends, 4, &mut run),
            (4, _) => sweep::<true>(start, rows, ends, 4, &mut run),
            (len, 1) => sweep::<false>(start, rows, ends, len, &mut run),
            (len, _) => sweep::<true>(start, rows, ends, len, &mut run),
        }
    }
}

/// The offsets at which turn number `plane` of the `outer` loops begins.
#[inline]
fn plane_start(block: &Block, outer: &[Loop], mut plane: usize) -> (usize, usize) {
    let mut start = (block.from, block.to);
    if let Some((slowest, faster)) = outer.split_first() {
        for level in faster.iter().rev() {
            start = advanced(start, *level, plane % level.count);
            plane /= level.count;
        }
        start = advanced(start, *slowest, plane);
    }
    start
}

#[inline(always)]
fn sweep<const BOTH_ENDS: bool>(
    mut at: (usize, usize),
    rows: Loop,
    ends: Loop,
    len: usize,
    run: &mut impl FnMut(usize, usize, usize),
) {
    for _ in 0..rows.count {
        run(at.0, at.1, len);
        if BOTH_ENDS {
            let other = advanced(at, ends, 1);
            run(other.0, other.1, len);
        }
        at = advanced(at, rows, 1);
    }
}

/// Wraps, because the step after a mirrored block's last row may pass zero.
#[inline(always)]
fn advanced((from, to): (usize, usize), level: Loop, turns: usize) -> (usize, usize) {
    let turns = turns as isize;
    (from.wrapping_add_signed(level.from * turns), to.wrapping_add_signed(level.to * turns))
}
