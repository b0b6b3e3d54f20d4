//! The baselines' copy loops: between boxes of the padded array, and to and from message buffers.

use std::ptr::copy_nonoverlapping;

/// Planes, rows, and adjacent cells in a row. A 2D array is a single plane.
pub(super) type Shape = [usize; 3];

/// Where a box lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The start of a message's buffer, or `None` for the padded array.
    pub(super) buffer: Option<*mut f64>,
    pub(super) offset: usize,
    /// The shape of the array that the box is part of.
    pub(super) within: Shape,
}

#[derive(Clone, Copy)]
pub(super) struct BoxCopy {
    pub(super) from: Place,
    pub(super) to: Place,
    pub(super) shape: Shape,
}

/// Carries out `copies`. Two neighbours of one shape with short rows share a loop, because the two
/// ends of a row share pages and cache lines with those of the next.
///
/// # Safety
/// Every box must lie within its array or buffer, and none that is written may overlap another.
pub(super) unsafe fn copy(mut copies: &[BoxCopy], array: *mut f64) {
    while let [first, rest @ ..] = copies {
        let second = rest.first().filter(|next| next.shape == first.shape && first.shape[2] <= 2);
        copies = &rest[usize::from(second.is_some())..];
        // SAFETY: the caller's promise.
        unsafe {
            match (first.shape[2], second) {
                (1, Some(second)) => rows([first, second], 1, array),
                (_, Some(second)) => rows([first, second], 2, array),
                (1, None) => rows([first], 1, array),
                (2, None) => rows([first], 2, array),
                (len, None) => rows([first], len, array),
            }
        }
    }
}

#[inline(always)]
unsafe fn rows<const N: usize>(copies: [&BoxCopy; N], len: usize, array: *mut f64) {
    let [planes, rows, _] = copies[0].shape;
    for plane in 0..planes {
        let cursor = |Place { buffer, offset, within: [_, rows, len] }| {
            (buffer.unwrap_or(array).wrapping_add(offset + plane * rows * len), len)
        };
        let mut cursors = copies.map(|copy| [cursor(copy.from), cursor(copy.to)]);
        for _ in 0..rows {
            for [(from, from_step), (to, to_step)] in &mut cursors {
                // SAFETY: the promise made to `copy`.
                unsafe { copy_nonoverlapping(*from, *to, len) };
                (*from, *to) = (from.wrapping_add(*from_step), to.wrapping_add(*to_step));
            }
        }
    }
}
