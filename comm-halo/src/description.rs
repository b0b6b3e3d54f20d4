//! What one builder said, as text for the ranks to compare, and as this rank's share of the work.

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};
use comm_topology::Decomposition;
use comm_topology::internal::{FieldType, Frame, LIMIT, Link};

use crate::local::Local;
use crate::schedule::{Fill, Ghosts, Schedule};
use crate::{Boundary, HaloField, Transport};

/// One field, or several that differ only in their elements.
#[derive(Debug)]
pub(crate) struct Description<const D: usize> {
    pub(crate) tiles: Decomposition<D>,
    pub(crate) types: Vec<FieldType>,
    pub(crate) ghosts: Ghosts<D>,
    /// Each value as its bytes, one field's after another.
    pub(crate) rules: [[Boundary<Vec<u8>>; 2]; D],
    /// The first axis given to `boundary_at` that has no boundary.
    pub(crate) bad_axis: Option<usize>,
    pub(crate) transport: Transport,
}

/// One rank's share of one field.
pub(crate) struct Share<const D: usize> {
    pub(crate) field: HaloField<D>,
    pub(crate) local: Local,
    /// With this rank itself, and with the others.
    pub(crate) own: Link,
    pub(crate) peers: Vec<(usize, Link)>,
}

impl<const D: usize> Description<D> {
    /// The settings by name. An error shows no more than these six.
    pub(crate) fn texts(&self) -> [(&'static str, String); 6] {
        let Ghosts { padding, widths, shift, corners, .. } = self.ghosts;
        let (names, sizes): (Vec<_>, Vec<_>) = self.types.iter().map(|t| (t.name, t.size)).unzip();
        let mut extent = format!("{widths:?}");
        extent.extend((padding != widths).then(|| format!(" in a padding of {padding:?}")));
        extent.extend(shift.map(|shift| format!(" for the shift {shift:?}")));
        [
            // Two types may share a name, and MPI is to receive straight into the array.
            ("elements", format!("{} of {sizes:?} bytes", names.join(", "))),
            ("shape", self.tiles.describe()),
            ("widths", extent),
            ("boundaries (values as bytes)", format!("{:02x?}", self.rules)),
            ("corners", corners.to_string()),
            ("transport", format!("{:?}", self.transport)),
        ]
    }

    /// This rank's share of the field with this number among the `types`.
    pub(crate) fn share(&self, number: usize) -> Result<Share<D>> {
        self.check()?;
        let Ghosts { padding, widths, corners, .. } = self.ghosts;
        let star = widths.map(|widths| !corners && widths != (0, 0));
        let frame = Frame { star, ..Frame::of(&self.tiles, padding)? };
        let size = self.types[number].size;
        if size.saturating_mul(frame.len) > LIMIT {
            let shape = frame.shape;
            let message =
                format!("{shape:?} cells of {size} bytes exceed the limit of {LIMIT} bytes");
            return Err(error(ErrorKind::Limit, message));
        }

        let rank = self.tiles.communicator().rank();
        let Schedule { peers, local: copies, own, fills, flips, .. } =
            Schedule::new(self.tiles.tiling(), &self.ghosts, rank, &frame)?;
        let start: usize = self.types[..number].iter().map(|it| it.size).sum();
        let valued = |Fill { axis, side, block }| {
            let values = self.rules[axis][side as usize].value().expect("the rule has a value");
            (block, values[start..][..size].to_vec())
        };
        let wall = self.rules.as_flattened().iter().find_map(Boundary::wall);
        let local = Local {
            copies,
            fills: fills.into_iter().map(valued).collect(),
            flips: flips.into_iter().map(valued).collect(),
            arithmetic: wall.map(|wall| (wall.arithmetic)(number)),
        };
        let field =
            HaloField { tiles: self.tiles.clone(), frame, ghosts: self.ghosts, reach: widths };
        Ok(Share { field, local, own, peers })
    }

    fn check(&self) -> Result<()> {
        let invalid = |message: String| Err(error(ErrorKind::InvalidArgument, message));
        if let Some(axis) = self.bad_axis {
            let reason = if axis < D { "is periodic" } else { "does not exist" };
            return invalid(format!(
                "a boundary rule was set for axis {axis} of {D}, which {reason}"
            ));
        }
        let Ghosts { padding, widths, shift, .. } = self.ghosts;
        let fits = |inner: [(usize, usize); D], outer: [(usize, usize); D]| {
            inner.iter().zip(outer).all(|(inner, (low, high))| inner.0 <= low && inner.1 <= high)
        };
        if !fits(widths, padding) {
            return invalid(format!("the widths {widths:?} exceed the padding {padding:?}"));
        }
        let sides = |step: isize| (step.min(0).unsigned_abs(), step.max(0).unsigned_abs());
        match shift {
            Some(shift) if !fits(shift.map(sides), widths) => {
                invalid(format!("the shift {shift:?} reaches beyond the widths {widths:?}"))
            }
            _ => Ok(()),
        }
    }
}
