//! Describing a halo, and the collective step that turns the description into a plan.

use std::marker::PhantomData;

use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::error;
use comm_core::internal::memory::try_aligned;
use comm_core::internal::progress::Site;
use comm_core::{ErrorKind, Result};
use comm_topology::internal::{Direction, Frame, LIMIT, Mover, Route};
use comm_topology::{Decomposition, Wrap};

use crate::halo::Unshared;
use crate::schedule::{Padding, Schedule};
use crate::{Boundary, Elements, Halo, Side, datatypes};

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

    /// Whether to fill the ghosts that lie outside the tile on more than one axis. Without them only
    /// faces are exchanged, which suffices for a star-shaped stencil and needs fewer peers.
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

    /// Builds the plan. Collective.
    ///
    /// # Errors
    /// The same on every rank:
    /// - if the ranks differ in the element types or any setting;
    /// - if a rule was set for an axis that is periodic or does not exist, or ghosts must copy cells
    ///   from an axis that has none;
    /// - if a rank's padded array exceeds `isize::MAX` bytes, its buffers cannot be allocated, or its
    ///   ghosts fall into more than about a million separate boxes.
    #[track_caller]
    pub fn build<Kind>(self) -> Result<Halo<E, D>>
    where
        E: Elements<Kind>,
    {
        let (site, comm) = (Site::here("Halo::build"), self.tiles.communicator());
        let _span = site.enter(0);
        let (names, sizes): (Vec<_>, Vec<_>) = E::types().iter().map(|t| (t.name, t.size)).unzip();
        let rules = self.rules.map(|sides| sides.map(|rule| rule.map(E::bytes)));
        let texts = [
            // Two types may share a name, and MPI is to receive straight into the array.
            ("elements", format!("{} of {sizes:?} bytes", names.join(", "))),
            ("shape", self.tiles.describe()),
            ("widths", format!("{:?}", self.widths)),
            ("boundaries (constants as bytes)", format!("{rules:02x?}")),
            ("corners", self.corners.to_string()),
            ("transport", format!("{:?}", self.transport)),
        ];
        let call = texts.iter().fold(Call::new(site), |call, (name, text)| call.text(name, text));
        let (frame, unshared, routes) = agree(comm, &call, self.prepare(&rules, &sizes))?;

        let mover = Mover::connect(comm, site, "halo", routes, &sizes)?;
        let datatypes = match self.transport {
            Transport::Datatypes => datatypes::connect(comm, site, &mover, frame.len, &sizes)?,
            _ => None,
        };
        let Self { tiles, widths, .. } = self;
        Ok(Halo { tiles, frame, widths, unshared, mover, datatypes, elements: PhantomData })
    }

    /// Everything that can fail on one rank alone.
    fn prepare(
        &self,
        rules: &[[Boundary<Vec<u8>>; 2]; D],
        sizes: &[usize],
    ) -> Result<(Frame<D>, Unshared, Vec<Route>)> {
        if let Some(axis) = self.bad_axis {
            let reason = if axis < D { "is periodic" } else { "does not exist" };
            let message = format!("a boundary rule was set for axis {axis} of {D}, which {reason}");
            return Err(error(ErrorKind::InvalidArgument, message));
        }
        let star = self.widths.map(|widths| !self.corners && widths != (0, 0));
        let frame = Frame { star, ..Frame::of(&self.tiles, self.widths)? };
        if let Some(size) = sizes.iter().find(|size| size.saturating_mul(frame.len) > LIMIT) {
            let shape = frame.shape;
            let message =
                format!("{shape:?} cells of {size} bytes exceed the limit of {LIMIT} bytes");
            return Err(error(ErrorKind::Limit, message));
        }

        let padding = Padding {
            widths: self.widths,
            rules: self.rules.map(|sides| sides.map(|rule| rule.map(drop))),
            corners: self.corners,
            // A datatype lists its boxes one after another.
            interleave: self.transport != Transport::Datatypes,
        };
        let rank = self.tiles.communicator().rank();
        let Schedule { peers, local, own, fills, .. } =
            Schedule::new(self.tiles.tiling(), &padding, rank, &frame)?;
        let fills = fills.into_iter().map(|fill| match &rules[fill.axis][fill.side as usize] {
            Boundary::Constant(values) => (fill.block, values.clone()),
            _ => unreachable!("only constants are filled"),
        });
        let own = Route::new(rank, own, sizes)?;
        // Zeroed pages take up no memory until a `start` writes them.
        let (_, bytes) = own.outgoing(Direction::Forward);
        let kept = try_aligned(bytes)?;
        let unshared = Unshared { copies: local, fills: fills.collect(), link: own.link, kept };
        let routes = peers.into_iter().map(|(peer, link)| Route::new(peer, link, sizes));
        Ok((frame, unshared, routes.collect::<Result<_>>()?))
    }

    fn is_bounded(&self, axis: usize) -> bool {
        self.tiles.tiling().grid().wrap().get(axis) == Some(&Wrap::Bounded)
    }
}
