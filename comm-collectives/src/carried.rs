//! Small payloads that travel in the agreement round itself, and so cost no second round.

use bytemuck::{Pod, Zeroable};
use comm_core::internal::schedule::Merge;
use comm_core::internal::{Call, PAYLOAD, Partial, agree_carrying, elements};
use comm_core::{Communicator, Element, Result};

use crate::op::Combine;

/// Room for a payload, aligned for any element.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Room([u8; PAYLOAD]);

impl Room {
    #[inline]
    pub(crate) fn new() -> Self {
        Self::zeroed()
    }

    /// A copy of `values`, which must fit.
    #[inline]
    pub(crate) fn hold<T: Element>(&mut self, values: &[T]) -> &mut [T] {
        let bytes = &mut self.0[..size_of_val(values)];
        bytes.copy_from_slice(bytemuck::cast_slice(values));
        bytemuck::checked::cast_slice_mut(bytes)
    }
}

/// Whether `blocks` times `len` elements can be carried.
#[inline]
pub(crate) fn fits<T>(blocks: usize, len: usize) -> bool {
    blocks.saturating_mul(len).saturating_mul(size_of::<T>()) <= PAYLOAD
}

/// A slice that is reduced element by element.
pub(crate) struct Reducing<'a, T, O: ?Sized> {
    pub(crate) values: &'a mut [T],
    pub(crate) op: &'a O,
}

impl<T: Element, O: Combine<T> + ?Sized> Partial for Reducing<'_, T, O> {
    #[inline]
    fn write(&mut self, _: usize, out: &mut [u8]) -> usize {
        put(self.values, out)
    }

    #[inline]
    fn read(&mut self, _: usize, merge: Merge, bytes: &[u8]) -> Result<()> {
        let theirs = elements(bytes)?;
        match merge {
            Merge::Left => self.op.prepend(theirs, self.values),
            Merge::Right => self.op.append(self.values, theirs),
            Merge::Replace => self.values.copy_from_slice(theirs),
        }
        Ok(())
    }
}

/// Copies `values` to the start of `out`, and returns their length in bytes.
#[inline]
pub(crate) fn put<T: Element>(values: &[T], out: &mut [u8]) -> usize {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    out[..bytes.len()].copy_from_slice(bytes);
    bytes.len()
}

/// Bytes that are joined in rank order.
struct Joining<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Partial for Joining<'_> {
    fn write(&mut self, _: usize, out: &mut [u8]) -> usize {
        put(&self.bytes[..self.len], out)
    }

    fn read(&mut self, _: usize, merge: Merge, theirs: &[u8]) -> Result<()> {
        let (at, kept) = match merge {
            Merge::Left => {
                self.bytes.copy_within(..self.len, theirs.len());
                (0, self.len)
            }
            Merge::Right => (self.len, self.len),
            Merge::Replace => (0, 0),
        };
        self.len = kept + put(theirs, &mut self.bytes[at..]);
        Ok(())
    }
}

/// Agrees on `call`, and passes `finish` what all ranks brought, in rank order. The call must imply
/// that this fits. A rank whose own checks failed brings nothing.
pub(crate) fn join<T: Element, L, R>(
    comm: &Communicator,
    call: &Call<'_>,
    local: Result<L>,
    ours: &[T],
    finish: impl FnOnce(L, &[T]) -> R,
) -> Result<R> {
    let mut room = Room::new();
    let len = if local.is_ok() { put(ours, &mut room.0) } else { 0 };
    let mut joining = Joining { bytes: &mut room.0, len };
    let local = agree_carrying(comm, call, local, &mut joining)?;
    Ok(finish(local, elements(&joining.bytes[..joining.len])?))
}
