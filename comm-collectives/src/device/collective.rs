//! A collective call on a device's memory, as a series of host calls on its chunks.
//!
//! Each chunk's call opens with an agreement round, which so tells all ranks of a copy that has
//! failed since the round before. One more round follows the last copy.

use std::cell::Cell;

use bytemuck::Zeroable;
use comm_core::internal::agreement::{Call, agree, check_rank};
use comm_core::internal::chunked::Shape;
use comm_core::internal::memory::{AlignedBytes, as_elements, try_aligned};
use comm_core::internal::progress::Site;
use comm_core::internal::sys::reduction::Pattern;
use comm_core::{Communicator, Element, Result};

use crate::op::Combine;
use crate::reduce::Reduction;
use crate::{broadcast, transfer};

/// A call's device memory: so many elements, and their copies from an index on.
pub(super) struct Copies<'a, T> {
    pub(super) len: usize,
    pub(super) read: &'a dyn Fn(usize, &mut [T]) -> Result<()>,
    pub(super) write: &'a mut dyn FnMut(usize, &[T]) -> Result<()>,
}

/// What becomes of one chunk.
enum Landed {
    Nowhere,
    InPlace,
    InSpare,
}

thread_local! {
    /// A chunk and a spare one, kept so that no call pays for fresh pages.
    static STAGING: Cell<[Vec<AlignedBytes>; 2]> = Cell::default();
}

/// Takes the thread's staging memory, with room for `bytes` in each half.
fn staging(bytes: usize) -> Result<[Vec<AlignedBytes>; 2]> {
    match STAGING.try_with(Cell::take) {
        Ok(kept) if size_of_val(&kept[0][..]) >= bytes => Ok(kept),
        _ => Ok([try_aligned(bytes)?, try_aligned(bytes)?]),
    }
}

/// Passes `step` each chunk, read if this rank `has_input`, and a spare one. The step must agree on
/// the call and the verdict that it is given.
#[inline]
fn in_chunks<T: Element + Zeroable>(
    comm: &Communicator,
    (call, checked): (Call<'_>, Result<()>),
    Copies { len, read, write }: Copies<'_, T>,
    has_input: bool,
    mut step: impl FnMut(&Call<'_>, Result<()>, &mut [T], &mut [u8]) -> Result<Landed>,
) -> Result<()> {
    // A copy could make a collective call of its own, so the ranks compare where they are.
    let at = |start| call.implying([start]);
    let prepared = checked.and_then(|()| Shape::of::<T>(len)).and_then(|shape| {
        Ok((shape, staging(shape.chunks().next().map_or(0, |(_, bytes)| bytes))?))
    });
    let (shape, mut memory) = match prepared {
        Ok(prepared) => prepared,
        Err(cause) => return agree(comm, &at(0), Err(cause)),
    };
    let mut copied = Ok(());
    let stepped = shape.chunks().try_for_each(|(start, bytes)| {
        let [chunk, spare] = memory.each_mut().map(|it| &mut bytemuck::cast_slice_mut(it)[..bytes]);
        let chunk = as_elements(chunk);
        let local =
            copied.clone().and_then(|()| if has_input { read(start, chunk) } else { Ok(()) });
        copied = match step(&at(start), local, chunk, spare)? {
            Landed::Nowhere => Ok(()),
            Landed::InPlace => write(start, chunk),
            Landed::InSpare => write(start, as_elements(spare)),
        };
        Ok(())
    });
    // In a thread-local's destructor there may be nowhere to keep it.
    let _ = STAGING.try_with(|kept| kept.set(memory));
    stepped.and_then(|()| agree(comm, &at(len), copied))
}

pub(super) fn broadcast<T: Element + Zeroable>(
    comm: &Communicator,
    site: Site,
    root: usize,
    copies: Copies<'_, T>,
) -> Result<()> {
    let call = transfer::call::<T>(site, copies.len).number("root", root);
    let is_root = comm.rank() == root;
    in_chunks(comm, (call, check_rank(comm, root)), copies, is_root, |call, local, chunk, _| {
        broadcast::checked_in_place(comm, call, local, root, chunk)?;
        Ok(if is_root { Landed::Nowhere } else { Landed::InPlace })
    })
}

/// `output` is the length of the buffer that is written, if it is not the one that is read.
pub(super) fn reduce<T: Element + Zeroable>(
    reduction: &Reduction<'_, impl Combine<T>>,
    copies: Copies<'_, T>,
    output: Option<usize>,
) -> Result<()> {
    let (len, has_result) = (copies.len, reduction.result_len(copies.len).is_some());
    let (mut call, mut checked) = reduction.call::<T>(len);
    if let Some(output) = output.filter(|_| has_result) {
        checked = checked.and_then(|()| transfer::check_output(output, len));
        if reduction.pattern == Pattern::All {
            call = call.number("output", output);
        }
    }
    in_chunks(reduction.comm, (call, checked), copies, true, |call, local, chunk, spare| {
        if reduction.pattern == Pattern::All || reduction.is_carried::<T>(chunk.len()) {
            reduction.checked_in_place(call, local, chunk)?;
            return Ok(if has_result { Landed::InPlace } else { Landed::Nowhere });
        }
        let output = has_result.then(|| as_elements(spare));
        reduction.checked_to_output(call, local, chunk, output)?;
        Ok(if has_result { Landed::InSpare } else { Landed::Nowhere })
    })
}
