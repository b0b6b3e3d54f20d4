//! The arrays that a plan's fields must be, and the check of those that it is given.

use std::array::from_fn;

use comm_core::internal::error;
use comm_core::internal::progress::Site;
use comm_core::{Error, ErrorKind, Result};
use comm_topology::internal::{Check, Cursor, Extent, Extents};

use crate::{Fields, HaloField};

pub(crate) struct Layouts<const D: usize> {
    pub(crate) fields: Vec<HaloField<D>>,
    /// The lengths of the lists among the fields.
    lists: Vec<usize>,
    /// What serves all fields, if they have one layout.
    common: Option<HaloField<D>>,
}

impl<const D: usize> Layouts<D> {
    pub(crate) fn new(mut fields: Vec<HaloField<D>>, lists: Vec<usize>) -> Self {
        // A kernel for one field reads the others too.
        let widest = fields.iter().fold([(0, 0); D], |widest, HaloField { reach, .. }| {
            from_fn(|axis| (reach[axis].0.max(widest[axis].0), reach[axis].1.max(widest[axis].1)))
        });
        fields.iter_mut().for_each(|field| field.reach = widest);

        let mut common = fields[0].clone();
        common.frame.star = from_fn(|axis| fields.iter().all(|field| field.frame.star[axis]));
        let alike = |field: &HaloField<D>| {
            field.frame.widths == common.frame.widths
                && field.tiles.tiling() == common.tiles.tiling()
        };
        Self { common: fields.iter().all(alike).then_some(common), fields, lists }
    }

    #[inline]
    pub(crate) fn common(&self) -> Result<&HaloField<D>> {
        self.common.as_ref().ok_or_else(|| {
            let message = "the fields of this plan differ in layout, so ask `field(number)`";
            error(ErrorKind::InvalidArgument, message)
        })
    }

    /// Before the first field.
    #[inline]
    pub(crate) fn first(&self) -> Cursor<'_, Self> {
        Cursor::new(self)
    }

    #[inline]
    pub(crate) fn check<E>(&self, site: Site, fields: &(impl Fields<E> + ?Sized)) -> Result<()> {
        self.check_with(site, |at| fields.read(at, &mut Check))
    }

    /// Runs `check` over the fields, and adds to its error which one it stopped at.
    #[inline]
    pub(crate) fn check_with(
        &self,
        site: Site,
        check: impl FnOnce(&mut Cursor<'_, Self>) -> Result<()>,
    ) -> Result<()> {
        let mut at = self.first();
        check(&mut at)
            .map_err(|cause| site.locate(at_field(cause, at.culprit(), self.fields.len())))
    }
}

impl<const D: usize> Extents for Layouts<D> {
    #[inline]
    fn extent(&self, field: usize) -> Extent<'_> {
        self.fields[field].frame.extent()
    }

    fn list_len(&self, list: usize) -> usize {
        self.lists[list]
    }
}

/// Names the field that an error is about, if there are several.
#[cold]
pub(crate) fn at_field(cause: Error, number: usize, count: usize) -> Error {
    if count == 1 { cause } else { error(cause.kind(), format!("at field {number}, {cause}")) }
}
