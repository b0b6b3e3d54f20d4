//! The plan: its exchanges, and the description of the array they work on.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::{cast_slice, cast_slice_mut};
use comm_core::internal::channel::Direct;
use comm_core::internal::memory::AlignedBytes;
use comm_core::internal::progress::{Site, abort_on_panic};
use comm_core::{Result, SumCells};
use comm_topology::internal::Direction::{Forward, Reverse, Sums};
use comm_topology::internal::{
    Block, Check, Constant, Extent, Frame, Link, Mover, OwnCopies, Pack, Unpack,
};
use comm_topology::{Decomposition, Layout};

use crate::{Fields, FieldsCombine, FieldsMut, HaloBuilder, Region, Side, datatypes};

/// A reusable plan that fills the ghost cells around each rank's tile of a `D`-dimensional array.
///
/// You keep the cells: a row-major array of [`padded_len`](Self::padded_len) elements, the tile with
/// its ghosts around it. **After an exchange, it is a window onto the global array as `numpy.pad` would
/// pad it.** One plan serves any number of such arrays, and running it allocates nothing.
///
/// `E` is the element type, or a tuple of types for several fields that travel together:
///
/// ```
/// use comm_halo::{Boundary::Constant, Decomposition, Halo, Wrap::Bounded};
///
/// # fn main() -> std::process::ExitCode { comm_halo::run(|world| {
/// let tiles = Decomposition::balanced(world, [40, 30], [Bounded; 2])?;
/// let mut halo = Halo::<(f64, bool), 2>::builder(&tiles).boundary(Constant((0.0, true))).build()?;
/// let mut depth = vec![1.0; halo.padded_len()];
/// let mut is_land = vec![false; halo.padded_len()];
/// halo.exchange(&mut (&mut depth, &mut is_land))?;
/// # assert!(depth[0] == 0.0 && is_land[0]);
/// # Ok(()) }) }
/// ```
///
/// Every rank makes the same sequence of exchanges on a plan, but waits only for its neighbours.
pub struct Halo<E, const D: usize> {
    pub(crate) tiles: Decomposition<D>,
    pub(crate) frame: Frame<D>,
    pub(crate) widths: [(usize, usize); D],
    pub(crate) unshared: Unshared,
    pub(crate) mover: Mover,
    pub(crate) datatypes: Option<Vec<Direct>>,
    pub(crate) elements: PhantomData<E>,
}

/// The ghosts that need no other rank.
pub(crate) struct Unshared {
    /// Those that copy this rank's cells.
    pub(crate) copies: Vec<Block>,
    /// The same as a message, which `kept` holds from `start` to `finish`.
    pub(crate) link: Link,
    pub(crate) kept: Vec<AlignedBytes>,
    /// Those that hold a constant, with its bytes.
    pub(crate) fills: Vec<(Block, Vec<u8>)>,
}

impl Unshared {
    fn fill<E>(&self, extent: Extent<'_>, fields: &mut (impl FieldsMut<E> + ?Sized)) -> Result<()> {
        let mut fills = self.fills.iter();
        fills.try_for_each(|(block, values)| fields.write(extent, &mut Constant { block, values }))
    }
}

impl<E: Copy, const D: usize> Halo<E, D> {
    /// Begins to describe a halo around the tiles of a decomposition.
    pub fn builder(tiles: &Decomposition<D>) -> HaloBuilder<E, D> {
        HaloBuilder::new(tiles)
    }

    /// Fills the ghosts of `fields`. Collective with the neighbours.
    ///
    /// # Errors
    /// - A field of the wrong length. This is local: nothing was sent or changed, and the call may
    ///   be made again.
    /// - A neighbour that called [`reverse`](Self::reverse) instead. Both get the error, some ghosts
    ///   may be stale, and the plan stays usable. With
    ///   [`Datatypes`](crate::Transport::Datatypes) that is a deadlock instead.
    /// - A neighbour that dropped its plan. If MPI is sending from the array itself, that is reported
    ///   once the neighbour next waits or polls in these crates.
    #[track_caller]
    pub fn exchange(&mut self, fields: &mut (impl FieldsMut<E> + ?Sized)) -> Result<()> {
        let span = self.mover.enter("halo exchange", Forward);
        let (site, extent) = (span.site(), self.frame.extent());
        fields.read(extent, &mut Check).map_err(|cause| site.locate(cause))?;
        let local = |fields: &mut _| {
            FieldsMut::write(fields, extent, &mut OwnCopies(&self.unshared.copies))?;
            self.unshared.fill(extent, fields)
        };
        let Some(datatypes) = &mut self.datatypes else {
            return self.mover.exchange(site, extent, fields, local);
        };
        self.mover.settle(site)?;
        fields.write(extent, &mut datatypes::Exchange { site, fields: datatypes.iter_mut() })?;
        local(fields)
    }

    /// Begins an exchange by copying out the cells that ghosts need, so `fields` is free again on
    /// return. Collective with the neighbours, but does not wait for them.
    ///
    /// Compute on the [`core`](Self::core), call [`finish`](Pending::finish), then compute on the
    /// [`rim`](Self::rim). Several plans may be in flight at once.
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange).
    #[track_caller]
    pub fn start(&mut self, fields: &(impl Fields<E> + ?Sized)) -> Result<Pending<'_, E, D>> {
        let span = self.mover.enter("halo exchange", Forward);
        let (site, extent) = (span.site(), self.frame.extent());
        fields.read(extent, &mut Check).map_err(|cause| site.locate(cause))?;
        self.mover.start(site, Forward, extent, fields)?;
        let Unshared { link, kept, .. } = &mut self.unshared;
        fields.read(extent, &mut Pack { part: &link.owned, message: cast_slice_mut(kept) })?;
        Ok(Pending { halo: self })
    }

    /// Combines each ghost into the cell that an exchange would fill it from, as `op(cell, ghost)`.
    /// Collective with the neighbours.
    ///
    /// Use it after depositing particles or assembling elements. Ghosts keep their values, and those
    /// that an exchange leaves untouched or sets to a constant are ignored. The order is fixed, this
    /// rank's ghosts and then the others' by rank, so the bits are the same on every run. Floating-point
    /// results do depend on the decomposition.
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange). If a neighbour called that instead, some ghosts may have
    /// been combined and others not. A [`Named`](crate::op::Named) operation that does not suit a field is
    /// a local error too.
    #[track_caller]
    pub fn reverse<O>(
        &mut self,
        fields: &mut (impl FieldsCombine<E, O> + ?Sized),
        op: O,
    ) -> Result<()> {
        let span = self.mover.enter("reverse halo exchange", Reverse);
        let (site, extent) = (span.site(), self.frame.extent());
        fields.combine(extent, &op, &mut Check).map_err(|cause| site.locate(cause))?;
        self.mover.start(site, Reverse, extent, fields)?;
        abort_on_panic(|| fields.combine(extent, &op, &mut OwnCopies(&self.unshared.copies)))?;
        self.mover.combine(site, extent, fields, &op)
    }

    /// [`reverse`](Self::reverse) for exact sums, such as a `comm_reproducible::SumArray` of the padded
    /// length: adds each ghost's terms to its cell's. The results have the same bits on any
    /// decomposition. Collective with the neighbours.
    ///
    /// Its buffers grow on first use, and when sums take more room than before.
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange). If a neighbour made another call, no sum has changed.
    #[track_caller]
    pub fn reverse_sums(&mut self, sums: &mut impl SumCells<E>) -> Result<()> {
        let span = self.mover.enter("reverse halo exchange of sums", Sums);
        self.mover.reverse_sums(span.site(), self.frame.extent(), sums, &self.unshared.copies)
    }

    /// The decomposition that the plan was built on.
    pub fn decomposition(&self) -> &Decomposition<D> {
        &self.tiles
    }

    /// The number of cells in this rank's padded array.
    pub fn padded_len(&self) -> usize {
        self.frame.len
    }

    /// The whole padded array: this rank's tile and its ghosts.
    pub fn padded(&self) -> Region<D> {
        Region::whole(self.frame)
    }

    /// This rank's tile.
    pub fn owned(&self) -> Region<D> {
        self.padded().shrunk(self.widths)
    }

    /// This rank's ghosts beyond one end of the global array, for boundary values that you write.
    /// On most ranks there are none.
    ///
    /// # Panics
    /// If `axis` is not below `D`.
    pub fn beyond(&self, axis: usize, side: Side) -> Region<D> {
        let mut ranges = self.padded().ranges();
        match side {
            Side::Low => ranges[axis].end = 0,
            Side::High => ranges[axis].start = self.tiles.shape()[axis] as isize,
        }
        self.padded().within(ranges)
    }

    /// The owned cells from which a stencil as wide as the halo reaches no ghost.
    pub fn core(&self) -> Region<D> {
        self.owned().shrunk(self.widths)
    }

    /// The owned cells outside the [`core`](Self::core), as at most `2 * D` disjoint regions.
    pub fn rim(&self) -> impl Iterator<Item = Region<D>> + Clone + use<E, D> {
        self.owned().around(self.core())
    }

    /// The owned cells of a padded array, row by row in global order, as reductions take them.
    ///
    /// # Panics
    /// If `array` does not have the [padded length](Self::padded_len).
    #[track_caller]
    pub fn owned_rows<'a, T>(
        &self,
        array: &'a [T],
    ) -> impl ExactSizeIterator<Item = &'a [T]> + Clone + use<'a, T, E, D> {
        self.owned().slices(array)
    }

    /// [`owned_rows`](Self::owned_rows) for writing. The rows are disjoint, so threads can share them out.
    ///
    /// # Panics
    /// If `array` does not have the [padded length](Self::padded_len).
    #[track_caller]
    pub fn owned_rows_mut<'a, T>(
        &self,
        array: &'a mut [T],
    ) -> impl ExactSizeIterator<Item = &'a mut [T]> + use<'a, T, E, D> {
        self.owned().slices_mut(array)
    }
}

/// The layout of the plan's padded arrays.
impl<E, const D: usize> From<&Halo<E, D>> for Layout<D> {
    fn from(halo: &Halo<E, D>) -> Self {
        Self::from(&halo.tiles).padded(halo.widths).star(halo.frame.star)
    }
}

impl<E, const D: usize> fmt::Debug for Halo<E, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers: Vec<_> = self.mover.routes().map(|route| route.peer).collect();
        f.debug_struct("Halo")
            .field("tile", &self.tiles.tile())
            .field("widths", &self.widths)
            .field("peers", &peers)
            .finish_non_exhaustive()
    }
}

/// An exchange that has [started](Halo::start). It lends out its plan, so [`core`](Halo::core) and the
/// other regions are at hand meanwhile.
///
/// It holds no pointer into your arrays, so dropping or forgetting it is safe. The neighbours still get
/// their ghosts, this rank's stay as they are, and the plan's next exchange discards the late messages.
#[derive(Debug)]
#[must_use = "the ghosts are filled by `finish`"]
pub struct Pending<'a, E, const D: usize> {
    halo: &'a mut Halo<E, D>,
}

impl<E, const D: usize> Deref for Pending<'_, E, D> {
    type Target = Halo<E, D>;

    fn deref(&self) -> &Halo<E, D> {
        self.halo
    }
}

impl<E: Copy, const D: usize> Pending<'_, E, D> {
    /// Advances the transfers, and says whether [`finish`](Self::finish) would return without waiting.
    ///
    /// Most MPIs move a large message only during calls, so poll now and then in a long computation.
    ///
    /// # Errors
    /// If a neighbour dropped its plan.
    #[track_caller]
    pub fn poll(&mut self) -> Result<bool> {
        let _span = Site::here("halo poll").enter(0);
        self.halo.mover.poll()
    }

    /// Waits for the neighbours and fills the ghosts of `fields` from the cells as they were at the start.
    ///
    /// # Errors
    /// As for [`Halo::exchange`], except that a field of the wrong length abandons the exchange.
    #[track_caller]
    pub fn finish(self, fields: &mut (impl FieldsMut<E> + ?Sized)) -> Result<()> {
        let Halo { frame, unshared, mover, .. } = self.halo;
        let span = Site::here("halo exchange").enter(0);
        let (site, extent) = (span.site(), frame.extent());
        fields.read(extent, &mut Check).map_err(|cause| site.locate(cause))?;
        let (part, message) = (&unshared.link.ghosts, cast_slice(&unshared.kept));
        fields.write(extent, &mut Unpack { part, message })?;
        unshared.fill(extent, fields)?;
        mover.finish(site, extent, fields)
    }
}
