//! How a user describes a halo.

use comm_core::Result;
use comm_core::internal::progress::Site;
use comm_topology::internal::FieldType;
use comm_topology::{Decomposition, Wrap};

use crate::connect::connect;
use crate::description::Description;
use crate::schedule::Ghosts;
use crate::{Boundary, Elements, Halo, Side};

/// How [`Halo::exchange`] moves cells between ranks. The results are identical.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Cells are packed into one message per peer, within a node straight into shared memory.
    /// Between nodes, long planes of a single field that is split only across its first axis
    /// travel where they lie.
    #[default]
    Packed,
    /// MPI reads and writes your array through derived datatypes, in one message per peer and field.
    ///
    /// [`Halo::start`] and [`Halo::reverse`] still pack, so one rank's `exchange` does not meet
    /// another's `start` or `reverse`: they wait for each other, which is reported as a deadlock.
    Datatypes,
}

/// The description of a [`Halo`]. Later settings override earlier ones.
///
/// It starts with width 1 on every side, with corners, [`Boundary::Untouched`] and
/// [`Transport::Packed`].
#[derive(Clone, Debug)]
#[must_use = "call `build` to get a plan"]
pub struct HaloBuilder<E, const D: usize> {
    tiles: Decomposition<D>,
    widths: [(usize, usize); D],
    padding: Option<[(usize, usize); D]>,
    shift: Option<[isize; D]>,
    rules: [[Boundary<E>; 2]; D],
    /// The first axis given to `boundary_at` that has no boundary.
    bad_axis: Option<usize>,
    corners: bool,
    transport: Transport,
}

impl<E: Copy, const D: usize> HaloBuilder<E, D> {
    pub(crate) fn new(tiles: &Decomposition<D>) -> Self {
        Self {
            tiles: tiles.clone(),
            widths: [(1, 1); D],
            padding: None,
            shift: None,
            rules: [[Boundary::Untouched; 2]; D],
            bad_axis: None,
            corners: true,
            transport: Transport::default(),
        }
    }

    /// Puts `width` ghosts on every side.
    pub fn width(self, width: usize) -> Self {
        self.widths([(width, width); D])
    }

    /// Puts `(low, high)` ghosts on each axis. A width may be zero, or more than a tile's.
    pub fn widths(self, widths: [(usize, usize); D]) -> Self {
        Self { widths, ..self }
    }

    /// Lays the array out with `(low, high)` cells around the tile on each axis, of which an exchange
    /// fills only the [`widths`](Self::widths). It leaves the rest untouched. The default is the widths.
    ///
    /// Plans of different widths can so serve one array.
    pub fn padding(self, padding: [(usize, usize); D]) -> Self {
        Self { padding: Some(padding), ..self }
    }

    /// Fills only the ghosts that the tile covers when it is moved by `shift`: those that
    /// [`Row::stencil`](crate::Row::stencil) reads for that shift. The layout stays as it is.
    ///
    /// A lattice Boltzmann population that moves along `c` is pulled from the shift `-c`.
    pub fn only_shift(self, shift: [isize; D]) -> Self {
        Self { shift: Some(shift), ..self }
    }

    /// Whether to fill the ghosts that lie outside the tile on more than one axis. Without them only
    /// faces are exchanged, which suffices for a star-shaped stencil and needs fewer peers. Depositing
    /// particles, or interpolating to them, needs the corners.
    pub fn corners(self, corners: bool) -> Self {
        Self { corners, ..self }
    }

    /// Sets the rule at both ends of every bounded axis.
    pub fn boundary(mut self, rule: Boundary<E>) -> Self {
        for axis in 0..D {
            if self.is_bounded(axis) {
                self.rules[axis] = [rule; 2];
            }
        }
        self
    }

    /// Sets the rule at one end of a bounded axis.
    pub fn boundary_at(mut self, axis: usize, side: Side, rule: Boundary<E>) -> Self {
        if self.is_bounded(axis) {
            self.rules[axis][side as usize] = rule;
        } else {
            self.bad_axis.get_or_insert(axis);
        }
        self
    }

    /// Chooses how cells move between ranks.
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// Builds the plan. Collective. For fields that differ, pass their builders to [`Halo::join`].
    ///
    /// # Errors
    /// The same on every rank:
    /// - if the ranks differ in the element types or any setting;
    /// - if a rule was set for an axis that is periodic or does not exist, or ghosts must copy cells
    ///   from an axis that has none;
    /// - if a width exceeds the padding, or a shift the widths;
    /// - if a rank's padded array exceeds `isize::MAX` bytes, its buffers cannot be allocated, or its
    ///   ghosts fall into more than about a million separate boxes.
    #[track_caller]
    pub fn build<Kind>(self) -> Result<Halo<E, D>>
    where
        E: Elements<Kind>,
    {
        let site = Site::here("Halo::build");
        let _span = site.enter(0);
        let plan = connect(site, &[self.describe(E::types(), E::bytes)], None)?;
        Ok(Halo::of(plan))
    }

    /// The same without the element types.
    pub(crate) fn describe(self, types: Vec<FieldType>, bytes: fn(E) -> Vec<u8>) -> Description<D> {
        let Self { tiles, widths, padding, shift, rules, bad_axis, corners, transport } = self;
        let ghosts = Ghosts {
            padding: padding.unwrap_or(widths),
            widths,
            shift,
            rules: rules.map(|sides| sides.map(|rule| rule.map(drop))),
            corners,
            // A datatype lists its boxes one after another.
            interleave: transport != Transport::Datatypes,
        };
        let rules = rules.map(|sides| sides.map(|rule| rule.map(bytes)));
        Description { tiles, types, ghosts, rules, bad_axis, transport }
    }

    fn is_bounded(&self, axis: usize) -> bool {
        self.tiles.tiling().grid().wrap().get(axis) == Some(&Wrap::Bounded)
    }
}
