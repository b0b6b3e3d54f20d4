//! The traffic of all fields with one rank, and the lengths of its messages.

use std::ops::Range;

use comm_core::internal::channel::Channel;
use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use super::header::{Direction, HEADER};
use super::message;
use super::part::{Link, Part, Runs};

/// Copying a shorter run twice costs less than the MPI messages that would spare it that.
const SHORTEST_RUN_BYTES: usize = 64 << 10;

/// The [`Link`]s of a plan's fields with one rank.
#[derive(Debug)]
pub struct Route {
    /// The rank at the other end.
    pub peer: usize,
    /// What leaves in a forward call: a part for each field, or one for all.
    pub owned: Vec<Part>,
    /// What arrives, likewise.
    pub ghosts: Vec<Part>,
    /// Those of the first field.
    runs: Option<Runs>,
    owned_bytes: usize,
    ghost_bytes: usize,
}

impl Route {
    /// The route for fields whose elements have these `sizes`, with a link for each or one for all.
    pub fn new(peer: usize, mut links: Vec<Link>, sizes: &[usize]) -> Result<Self> {
        let bytes = |parts: &[Part]| {
            let fits = |&bytes: &usize| bytes < isize::MAX as usize - HEADER;
            message::length(parts, sizes).filter(fits).ok_or_else(|| {
                let cells: Vec<_> = parts.iter().map(|part| part.cells).collect();
                let text = format!("a message of {cells:?} cells of {sizes:?} bytes is too long");
                error(ErrorKind::Limit, text)
            })
        };
        let runs = links[0].runs.take();
        let (owned, ghosts): (Vec<_>, Vec<_>) =
            links.into_iter().map(|link| (link.owned, link.ghosts)).unzip();
        let (owned_bytes, ghost_bytes) = (bytes(&owned)?, bytes(&ghosts)?);
        Ok(Self { peer, owned, ghosts, runs, owned_bytes, ghost_bytes })
    }

    /// The cells that leave, and their length in a message.
    #[inline]
    pub fn outgoing(&self, direction: Direction) -> (&[Part], usize) {
        match direction {
            Direction::Forward => (&self.owned, self.owned_bytes),
            _ => (&self.ghosts, self.ghost_bytes),
        }
    }

    /// The most bytes of cells in a message, either way.
    pub fn longest(&self) -> usize {
        self.owned_bytes.max(self.ghost_bytes)
    }

    /// Whether MPI is to take the one field, of elements of `size` bytes, where it lies.
    pub(super) fn allow_in_place(&self, channel: &mut Channel, size: usize) -> bool {
        let Some(Runs { owned, ghosts }) = &self.runs else { return false };
        let bytes = |runs: &[Range<usize>]| {
            runs.iter().map(|run| run.start * size..run.end * size).collect()
        };
        owned.iter().chain(ghosts).all(|run| run.len() * size >= SHORTEST_RUN_BYTES)
            && channel.allow_in_place(HEADER, bytes(owned), bytes(ghosts))
    }
}
