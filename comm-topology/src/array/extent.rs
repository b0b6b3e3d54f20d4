//! What a plan demands of a field, and the errors for one that does not fit.

use std::fmt::{self, Debug, Display};

use comm_core::internal::error;
use comm_core::{Error, ErrorKind, Result};

use super::frame::Frame;

/// The shape and length that a field must have. Users cannot name it, which seals `Field`.
#[derive(Clone, Copy, Debug)]
pub struct Extent<'a> {
    pub shape: &'a [usize],
    pub len: usize,
    /// The key of the frame, if it is a tile of a decomposition, and that frame for messages.
    pub(crate) layout: Option<(u64, &'a dyn Described)>,
}

/// A frame of any dimension.
pub(crate) trait Described: Debug + Display + Send + Sync {}

impl<T: Debug + Display + Send + Sync> Described for T {}

impl<'a> Extent<'a> {
    /// A list, or a row-major array without ghosts, that belongs to no decomposition.
    #[inline]
    pub fn plain(shape: &'a [usize], len: usize) -> Self {
        Self { shape, len, layout: None }
    }

    #[inline]
    pub fn check(self, len: usize) -> Result<()> {
        if len == self.len { Ok(()) } else { Err(wrong_length(self.shape, self.len, len)) }
    }

    /// Checks an array that knows its layout. The key covers all tiles, so ranks whose own tiles
    /// happen to agree refuse it too.
    #[inline]
    pub(crate) fn admit<const D: usize>(self, array: &Frame<D>) -> Result<()> {
        match self.layout {
            Some((key, _)) if Some(key) == array.key => self.check(array.len),
            Some((_, plan)) => Err(wrong_layout(plan, array)),
            None if array.is_bare() && (self.shape.len() == 1 || self.shape == array.shape) => {
                self.check(array.len)
            }
            None => Err(wrong_layout(&Bare(self.shape), array)),
        }
    }
}

struct Bare<'a>(&'a [usize]);

impl Display for Bare<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} cells on this rank, row-major and without padding", self.0)
    }
}

#[cold]
fn wrong_length(shape: &[usize], expected: usize, len: usize) -> Error {
    let message = format!(
        "this rank's array of {shape:?}, any ghosts included, has {expected} cells, but the slice has {len}"
    );
    error(ErrorKind::Length, message)
}

#[cold]
fn wrong_layout(wanted: &dyn Display, array: &dyn Display) -> Error {
    let (wanted, array) = (wanted.to_string(), array.to_string());
    let difference = if wanted == array { ", but other ranks' tiles differ" } else { "" };
    let message = format!("the call is for {wanted}; the array holds {array}{difference}");
    error(ErrorKind::InvalidArgument, message)
}
