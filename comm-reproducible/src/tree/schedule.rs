//! Works out, once, what a rank sends and combines in each round. Knows nothing of MPI.
//!
//! Ranks take positions in order of their first index, and each round unites two adjacent runs of
//! positions. A run is represented by the values of the maximal aligned blocks that it owns. Both
//! ends derive those from the layout, so messages hold values alone.
//!
//! A rank appends every value that it computes or receives to one list. A schedule refers to them
//! by their place there, their slot.

use std::ops::Range;

use comm_core::internal::schedule::{Merge, Step, fewest_rounds};
use comm_core::internal::{error, try_with_capacity};
use comm_core::{ErrorKind, Result};

use crate::index_map::layout::Layout;
use crate::memory;

pub(super) type Slot = u32;

/// The longest power of two that divides `index` and is at most `limit`, which is not zero.
#[inline(always)]
pub(super) fn aligned_len(index: u64, limit: u64) -> u64 {
    1 << index.trailing_zeros().min(limit.ilog2())
}

#[derive(Debug)]
pub(super) struct Schedule {
    /// The pairs to combine before the first round. The list then holds the blocks of the local
    /// ranges, in local order.
    pub(super) first: Vec<[Slot; 2]>,
    pub(super) stages: Vec<Stage>,
    /// Where the result ends up, unless the array is empty.
    pub(super) root: Option<Slot>,
    pub(super) slots: usize,
}

/// One round: send some values, append those received, then append the combined pairs.
#[derive(Debug)]
pub(super) struct Stage {
    /// The peer is a rank, not a position.
    pub(super) step: Step,
    pub(super) send: Vec<Slot>,
    pub(super) receive: usize,
    pub(super) combine: Vec<[Slot; 2]>,
}

impl Schedule {
    /// `ranks` are those of [`Layout::ranks_by_first_index`], and `position` indexes them.
    pub(super) fn new(layout: &Layout, ranks: &[usize], position: usize) -> Result<Self> {
        let mut list = List { held: Vec::new(), slots: 0, global_len: layout.len() };
        let first = list.merge(layout.ranges(ranks[position]).iter().cloned().flat_map(blocks))?;
        let mut stages = Vec::new();
        for step in fewest_rounds(position, ranks.len()) {
            let sent = if step.send { &list.held[..] } else { &[] };
            let send = memory::collect(sent.iter().map(|block| block.slot))?;
            let before = list.slots;
            let combine = match step.receive {
                None => Vec::new(),
                Some(merge) => {
                    let run = if merge == Merge::Replace {
                        list.held.clear();
                        0..ranks.len()
                    } else {
                        let end = |side| run_end(step.peer, position, ranks.len(), side);
                        end(Merge::Left)..end(Merge::Right) + 1
                    };
                    list.merge(held_by(layout, &ranks[run])?.into_iter())?
                }
            };
            let receive = list.slots - before - combine.len();
            let step = Step { peer: ranks[step.peer], ..step };
            stages.push(Stage { step, send, receive, combine });
        }
        Ok(Self { first, stages, root: list.held.first().map(|root| root.slot), slots: list.slots })
    }
}

/// The outermost position, on one side, of the run that `sender` holds when it sends to `receiver`.
fn run_end(sender: usize, receiver: usize, size: usize, side: Merge) -> usize {
    let steps = fewest_rounds(sender, size);
    let before = steps.iter().take_while(|step| !(step.send && step.peer == receiver));
    let outermost = before.filter(|step| step.receive == Some(side)).last();
    outermost.map_or(sender, |step| run_end(step.peer, sender, size, side))
}

/// Cuts a range into maximal aligned blocks.
fn blocks(Range { mut start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let block = (start < end).then(|| start..start + aligned_len(start, end - start))?;
        start = block.end;
        Some(block)
    })
}

/// What a run of ranks holds once it has merged: its blocks in ascending order, or just the root.
fn held_by(layout: &Layout, ranks: &[usize]) -> Result<Vec<Range<u64>>> {
    let mut ranges = memory::collect(ranks.iter().flat_map(|&rank| layout.ranges(rank)).cloned())?;
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|range, before| {
        let continues = before.end == range.start;
        before.end = if continues { range.end } else { before.end };
        continues
    });
    if ranges.first() == Some(&(0..layout.len())) {
        return Ok(ranges);
    }
    memory::collect(ranges.into_iter().flat_map(blocks))
}

#[derive(Clone, Copy)]
struct Block {
    start: u64,
    len: u64,
    slot: Slot,
}

impl Block {
    fn is_left_sibling_of(self, right: Self) -> bool {
        self.len == right.len && self.start ^ self.len == right.start
    }
}

/// Follows a rank's list of values through the rounds.
struct List {
    /// The values still to be combined, in ascending order.
    held: Vec<Block>,
    slots: usize,
    global_len: u64,
}

impl List {
    fn next_slot(&mut self) -> Result<Slot> {
        self.slots += 1;
        Slot::try_from(self.slots - 1)
            .map_err(|_| error(ErrorKind::Limit, "the index map needs over 2^32 partial results"))
    }

    /// Appends the values of new blocks, and gives the pairs that can now be combined.
    fn merge(&mut self, new: impl Iterator<Item = Range<u64>>) -> Result<Vec<[Slot; 2]>> {
        for Range { start, end } in new {
            let slot = self.next_slot()?;
            memory::push(&mut self.held, Block { start, len: end - start, slot })?;
        }
        self.held.sort_unstable_by_key(|block| block.start);

        // A pass combines only what earlier passes have made, so that its pairs do not wait for
        // each other when the plan runs.
        let mut pairs = try_with_capacity(self.held.len())?;
        while self.held.windows(2).any(|two| two[0].is_left_sibling_of(two[1])) {
            let parents = try_with_capacity(self.held.len())?;
            let mut children = std::mem::replace(&mut self.held, parents).into_iter().peekable();
            while let Some(left) = children.next() {
                let block = match children.next_if(|&right| left.is_left_sibling_of(right)) {
                    Some(right) => self.join(left, right, &mut pairs)?,
                    None => left,
                };
                self.held.push(block);
            }
        }
        // What is left of the whole array has one block per binary digit of its length. Carrying
        // unpaired values up unchanged combines them from the right.
        if self.held.iter().map(|block| block.len).sum::<u64>() == self.global_len {
            while let [.., left, right] = self.held[..] {
                let parent = self.join(left, right, &mut pairs)?;
                self.held.splice(self.held.len() - 2.., [parent]);
            }
        }
        Ok(pairs)
    }

    fn join(&mut self, left: Block, right: Block, pairs: &mut Vec<[Slot; 2]>) -> Result<Block> {
        pairs.push([left.slot, right.slot]);
        Ok(Block { start: left.start, len: left.len + right.len, slot: self.next_slot()? })
    }
}
