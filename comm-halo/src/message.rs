//! What an exchange does to each field: packing, unpacking, local copies and combining. No MPI.
//!
//! A message holds one stretch of cells for each field, each padded to the alignment of any element.

use bytemuck::cast_slice;
use comm_core::internal::{AlignedBytes, elements};
use comm_core::{Element, Result};

use crate::copy::for_each_run;
use crate::fields::{Combiner, Reader, Writer};
use crate::schedule::{Block, Part};

pub(crate) const ALIGNMENT: usize = align_of::<AlignedBytes>();

/// The length of a message with `cells` cells of fields of these `sizes`, unless it overflows.
pub(crate) fn length(cells: usize, sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(0, |total: usize, size| {
        total.checked_add(cells.checked_mul(*size)?.checked_next_multiple_of(ALIGNMENT)?)
    })
}

fn stretch<T>(cells: usize) -> usize {
    (cells * size_of::<T>()).next_multiple_of(ALIGNMENT)
}

/// Takes the next field's `cells` off the front of `message`.
#[inline]
fn take<'a, T: Element>(message: &mut &'a [u8], cells: usize) -> Result<&'a [T]> {
    let (bytes, rest) = message.split_at(stretch::<T>(cells));
    *message = rest;
    elements(&bytes[..cells * size_of::<T>()])
}

/// Looks at nothing, so that only the fields' shapes and the operation are checked.
pub(crate) struct Check;

impl Reader for Check {
    #[inline]
    fn field<T: Element>(&mut self, _: &[T]) {}
}

impl Combiner for Check {
    fn field<T: Element>(&mut self, _: &mut [T], _: impl Fn(&mut [T], &[T])) -> Result<()> {
        Ok(())
    }
}

/// Copies `part` of each field into `message`.
pub(crate) struct Pack<'a> {
    pub(crate) part: &'a Part,
    pub(crate) message: &'a mut [u8],
}

impl Reader for Pack<'_> {
    fn field<T: Element>(&mut self, array: &[T]) {
        let message = std::mem::take(&mut self.message);
        let (out, rest) = message.split_at_mut(stretch::<T>(self.part.cells));
        self.message = rest;
        for_each_run(
            &self.part.blocks,
            #[inline(always)]
            move |cells, place| {
                place.in_bytes::<T>().of_mut(out).copy_from_slice(cast_slice(cells.of(array)))
            },
        );
    }
}

/// Copies or combines `message` into `part` of each field.
pub(crate) struct Unpack<'a> {
    pub(crate) part: &'a Part,
    pub(crate) message: &'a [u8],
}

impl Writer for Unpack<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        Combiner::field(self, array, <[T]>::copy_from_slice)
    }
}

impl Combiner for Unpack<'_> {
    fn field<T: Element>(&mut self, array: &mut [T], op: impl Fn(&mut [T], &[T])) -> Result<()> {
        let arrived = take::<T>(&mut self.message, self.part.cells)?;
        for_each_run(
            &self.part.blocks,
            #[inline(always)]
            move |cells, place| op(cells.of_mut(array), place.of(arrived)),
        );
        Ok(())
    }
}

/// Copies a field's owned cells into its own ghosts, or combines those ghosts into the cells.
pub(crate) struct OwnCopies<'a>(pub(crate) &'a [Block]);

impl Writer for OwnCopies<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        for_each_run(
            self.0,
            #[inline(always)]
            move |owned, ghosts| array.copy_within(owned.range(), ghosts.range().start),
        );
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

/// Writes a constant into ghosts. `values` holds the bytes of one value for each field, unpadded.
pub(crate) struct Constant<'a> {
    pub(crate) block: &'a Block,
    pub(crate) values: &'a [u8],
}

impl Writer for Constant<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        let (bytes, rest) = self.values.split_at(size_of::<T>());
        self.values = rest;
        let value: T = bytemuck::checked::pod_read_unaligned(bytes);
        for_each_run(
            std::slice::from_ref(self.block),
            #[inline(always)]
            move |_, ghosts| ghosts.of_mut(array).fill(value),
        );
        Ok(())
    }
}
