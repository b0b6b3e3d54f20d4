//! Which cells of an array make up a message.

use std::ops::Range;

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use super::block::Block;
use crate::array::frame::LIMIT;

/// The cells of a rank's array that make up one message.
#[derive(Debug, Default)]
pub struct Part {
    /// Single cells of the array. They come first in the message.
    pub singles: Vec<u32>,
    /// Boxes of the array (`from`), and their places in the message (`to`).
    pub blocks: Vec<Block>,
    /// The length of the message.
    pub cells: usize,
}

/// Adjacent cells are copied as a block from this many on.
pub(crate) const LONG_RUN: usize = 32;

impl Part {
    /// These entries of an array that has `block` cells for each.
    pub(crate) fn of_entries(entries: &[u32], block: usize) -> Self {
        let runs = entries.chunk_by(|&a, &b| a + 1 == b);
        let runs = runs.map(|run| run[0] as usize * block..(run[0] as usize + run.len()) * block);
        let mut part = Self::default();
        let short = entries.len() * block < LONG_RUN * runs.clone().count();
        if short && runs.clone().all(|run| run.end <= u32::MAX as usize) {
            part.singles = runs.flatten().map(|cell| cell as u32).collect();
            part.cells = part.singles.len();
            return part;
        }
        for run in runs.filter(|run| !run.is_empty()) {
            part.blocks.push(Block::adjacent(run.start, part.cells, run.len()));
            part.cells += run.len();
        }
        part
    }

    /// Adds the `from` cells of `block` at the end of the message.
    pub fn push(&mut self, block: Block) -> Result<()> {
        let start = self.cells;
        self.count(&block)?;
        self.blocks.push(block.into_message(start));
        Ok(())
    }

    /// Adds a block that knows its place. Such blocks must cover the message in the end.
    pub fn place(&mut self, block: Block) -> Result<()> {
        self.count(&block)?;
        self.blocks.push(block.simplified());
        Ok(())
    }

    fn count(&mut self, block: &Block) -> Result<()> {
        self.cells = self.cells.saturating_add(block.cells());
        if self.cells > LIMIT {
            return Err(error(ErrorKind::Limit, format!("a message exceeds {LIMIT} cells")));
        }
        Ok(())
    }
}

/// The traffic with one rank. Its `owned` pairs off with that rank's `ghosts`, and the other way round.
#[derive(Debug, Default)]
pub struct Link {
    /// What leaves in a forward call.
    pub owned: Part,
    /// What arrives in a forward call.
    pub ghosts: Part,
    /// Both ends have these, or neither.
    pub runs: Option<Runs>,
}

/// A link's forward messages as whole runs of the array, which MPI can take where they lie.
#[derive(Debug, Default)]
pub struct Runs {
    /// These hold the message of `owned` once the rank has filled the ghosts that need no peer.
    pub owned: Vec<Range<usize>>,
    /// The cells of `ghosts`, in the message's order.
    pub ghosts: Vec<Range<usize>>,
}
