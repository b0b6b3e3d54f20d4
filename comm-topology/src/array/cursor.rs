//! Keeps count while a call goes through its fields, so that each is checked against its own extent.

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use super::frame::Extent;

/// What the fields of a plan must look like. Fields and lists are each numbered in order.
pub trait Extents {
    fn extent(&self, field: usize) -> Extent<'_>;
    /// The number of fields in a list.
    fn list_len(&self, list: usize) -> usize;
}

/// The same for every field.
impl Extents for Extent<'_> {
    #[inline]
    fn extent(&self, _: usize) -> Extent<'_> {
        *self
    }

    fn list_len(&self, _: usize) -> usize {
        0
    }
}

/// A place among the fields of a plan. Users cannot name it, which seals `Fields`.
#[derive(Debug)]
pub struct Cursor<'a, X> {
    extents: &'a X,
    fields: usize,
    lists: usize,
}

impl<'a, X: Extents> Cursor<'a, X> {
    /// Before the first field.
    #[inline]
    pub fn new(extents: &'a X) -> Self {
        Self { extents, fields: 0, lists: 0 }
    }

    #[inline]
    pub(super) fn next_field(&mut self) -> Extent<'a> {
        self.fields += 1;
        self.extents.extent(self.fields - 1)
    }

    /// Checks the length of the next list.
    pub(super) fn next_list(&mut self, len: usize) -> Result<()> {
        let expected = self.extents.list_len(self.lists);
        self.lists += 1;
        if len == expected {
            return Ok(());
        }
        self.fields += 1;
        let message = format!("the plan has a list of {expected} fields, but was given {len}");
        Err(error(ErrorKind::Length, message))
    }

    /// After an error, the number of the field at fault, or of the first in the list at fault.
    pub fn culprit(&self) -> usize {
        self.fields - 1
    }
}
