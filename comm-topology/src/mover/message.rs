//! What an exchange does to each field: packing, unpacking, local copies and combining. No MPI.
//!
//! A message holds one stretch of cells for each field, each aligned for any element.

use std::slice;

use bytemuck::bytes_of;
use comm_core::internal::memory::{AlignedBytes, elements};
use comm_core::{Element, Result};

use super::block::Block;
use super::copy::{self, Read};
use super::part::Part;
use super::walk::for_each_run;
use crate::array::fields::{Combiner, Reader, Writer};

pub(crate) const ALIGNMENT: usize = align_of::<AlignedBytes>();

/// The next field's part. The last part serves all fields that are left.
#[inline]
fn next<'a>(parts: &mut &'a [Part]) -> &'a Part {
    let (first, rest) = parts.split_first().expect("a message has a part");
    if !rest.is_empty() {
        *parts = rest;
    }
    first
}

/// The length of a message with these `parts` of fields of these `sizes`, unless it overflows.
pub(super) fn length(mut parts: &[Part], sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(0, |total: usize, size| {
        let bytes = next(&mut parts).cells.checked_mul(*size)?;
        total.checked_next_multiple_of(ALIGNMENT)?.checked_add(bytes)
    })
}

/// How much of a message with `left` bytes to go belongs to its next field.
fn stretch<T>(cells: usize, left: usize) -> usize {
    (cells * size_of::<T>()).next_multiple_of(ALIGNMENT).min(left)
}

/// Takes the next field's `cells` off the front of `message`.
#[inline]
fn take<'a, T: Element>(message: &mut &'a [u8], cells: usize) -> Result<&'a [T]> {
    let (bytes, rest) = message.split_at(stretch::<T>(cells, message.len()));
    *message = rest;
    elements(&bytes[..cells * size_of::<T>()])
}

/// Looks at nothing, so that only the fields' shapes and the operation are checked.
#[derive(Debug)]
pub struct Check;

impl Reader for Check {
    #[inline]
    fn field<T: Element>(&mut self, _: &[T]) {}
}

impl Combiner for Check {
    fn field<T: Element>(&mut self, _: &mut [T], _: impl Fn(&mut [T], &[T])) -> Result<()> {
        Ok(())
    }
}

/// Copies its part of each field into `message`.
#[derive(Debug)]
pub struct Pack<'a> {
    pub parts: &'a [Part],
    pub message: &'a mut [u8],
}

impl Reader for Pack<'_> {
    fn field<T: Element>(&mut self, array: &[T]) {
        let part = next(&mut self.parts);
        let message = std::mem::take(&mut self.message);
        let (out, rest) = message.split_at_mut(stretch::<T>(part.cells, message.len()));
        self.message = rest;
        for (place, &cell) in out.chunks_exact_mut(size_of::<T>()).zip(&part.singles) {
            place.copy_from_slice(bytes_of(&array[cell as usize]));
        }
        copy::out(&part.blocks, array, out);
    }
}

/// Copies or combines `message` into its part of each field.
#[derive(Debug)]
pub struct Unpack<'a> {
    pub parts: &'a [Part],
    pub message: &'a [u8],
}

impl Writer for Unpack<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        let part = next(&mut self.parts);
        let arrived = take::<T>(&mut self.message, part.cells)?;
        for (&value, &cell) in arrived.iter().zip(&part.singles) {
            array[cell as usize] = value;
        }
        copy::between(&part.blocks, Read::To, arrived, array);
        Ok(())
    }
}

impl Combiner for Unpack<'_> {
    fn field<T: Element>(&mut self, array: &mut [T], op: impl Fn(&mut [T], &[T])) -> Result<()> {
        let part = next(&mut self.parts);
        let arrived = take::<T>(&mut self.message, part.cells)?;
        for (value, &cell) in arrived.iter().zip(&part.singles) {
            op(slice::from_mut(&mut array[cell as usize]), slice::from_ref(value));
        }
        for_each_run(
            &part.blocks,
            #[inline(always)]
            move |cells, place| op(cells.of_mut(array), place.of(arrived)),
        );
        Ok(())
    }
}

/// Copies a field's owned cells into its own ghosts, or combines those ghosts into the cells.
#[derive(Debug)]
pub struct OwnCopies<'a>(pub &'a [Block]);

impl Writer for OwnCopies<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        copy::within(self.0, array);
        Ok(())
    }
}

impl Combiner for OwnCopies<'_> {
    fn field<T: Element>(&mut self, array: &mut [T], op: impl Fn(&mut [T], &[T])) -> Result<()> {
        for_each_run(
            self.0,
            #[inline(always)]
            move |owned, ghosts| {
                let runs = array.get_disjoint_mut([owned.range(), ghosts.range()]);
                let [owned, ghosts] = runs.expect("a ghost is not an owned cell");
                op(owned, ghosts);
            },
        );
        Ok(())
    }
}

/// Writes a constant, given as its bytes, into one field's ghosts.
#[derive(Debug)]
pub struct Constant<'a> {
    pub block: &'a Block,
    pub value: &'a [u8],
}

impl Writer for Constant<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        let value: T = bytemuck::checked::pod_read_unaligned(self.value);
        for_each_run(
            slice::from_ref(self.block),
            #[inline(always)]
            move |_, ghosts| ghosts.of_mut(array).fill(value),
        );
        Ok(())
    }
}
