//! The halo map along one axis: which cell each padded index copies, and which coordinate owns it.

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};
use comm_topology::{Tiling, Wrap};

use super::Budget;
use crate::{Boundary, Side};

/// Consecutive indices of one coordinate's padded axis that are filled in the same way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// The coordinate at the other end: the owner for whoever receives, the receiver for the owner.
    pub(super) partner: usize,
    /// The first source cell, as a position on the owner's padded axis.
    pub(super) from: usize,
    /// From one source cell to the next: 1, -1 in a mirror, 0 for copies of one cell.
    pub(super) step: isize,
    /// The first cell filled, as a position on the receiver's padded axis.
    pub(super) to: usize,
    pub(super) len: usize,
    pub(super) ghost: bool,
    /// The side whose constant fills the span, if it has no source cells.
    pub(super) constant: Option<Side>,
    /// How far `from` and `to` are from those of a second such span that travels with this one.
    pub(super) twin: Option<(isize, isize)>,
}

/// What a padded index holds.
enum Source {
    Cell { index: usize, step: isize },
    Constant(Side),
    Untouched,
}

/// One axis of a tiled array with its widths and rules.
pub(super) struct Axis<'a, const D: usize> {
    pub(super) tiling: &'a Tiling<D>,
    pub(super) axis: usize,
    pub(super) widths: (usize, usize),
    pub(super) rules: [Boundary<()>; 2],
}

impl<const D: usize> Axis<'_, D> {
    /// The spans that make up the padded axis of `receiver`, by owner. Untouched ones are left out.
    pub(super) fn received_by(&self, receiver: usize, budget: &mut Budget) -> Result<Vec<Span>> {
        let tile = self.tiling.range(self.axis, receiver);
        let (start, end) = (tile.start as i128, tile.end as i128);
        let (first, last) = (start - self.widths.0 as i128, end + self.widths.1 as i128);
        let mut spans = Vec::new();
        for (mut zone, ghost) in [(first..start, true), (start..end, false), (end..last, true)] {
            while !zone.is_empty() {
                budget.spend()?;
                let (source, reach) = self.source(zone.start)?;
                let mut span = Span {
                    partner: receiver,
                    from: 0,
                    step: 0,
                    to: (zone.start - first) as usize,
                    len: reach.min(zone.end - zone.start) as usize,
                    ghost,
                    constant: None,
                    twin: None,
                };
                match source {
                    Source::Cell { index, step } => {
                        span = self.cut_at_owner(span, index, step);
                        spans.push(span);
                    }
                    Source::Constant(side) => spans.push(Span { constant: Some(side), ..span }),
                    Source::Untouched => {}
                }
                zone.start += span.len as i128;
            }
        }
        spans.sort_by_key(|span| span.partner);
        Ok(if self.axis == D - 1 { pair_ends(&spans) } else { spans })
    }

    /// The spans of all coordinates that `owner` fills, by receiver, each in the receiver's order.
    pub(super) fn sent_by(&self, owner: usize, budget: &mut Budget) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        for receiver in self.within_reach(owner, budget)? {
            let theirs = self.received_by(receiver, budget)?.into_iter();
            let mine = theirs.filter(|span| span.partner == owner && span.constant.is_none());
            spans.extend(mine.map(|span| Span { partner: receiver, ..span }));
        }
        Ok(spans)
    }

    /// The coordinates that may need cells of `owner`, found without a scan of the axis.
    ///
    /// Under every rule adjacent ghosts copy adjacent or equal cells, so a ghost's source is no
    /// further from the receiver's tile than the ghost is.
    fn within_reach(&self, owner: usize, budget: &mut Budget) -> Result<Vec<usize>> {
        let ranks = self.tiling.grid().shape()[self.axis];
        let reach = self.widths.0.max(self.widths.1);
        let (below, above) = match self.tiling.grid().wrap()[self.axis] {
            _ if reach == 0 || self.tiling.range(self.axis, owner).is_empty() => (0, 0),
            Wrap::Periodic => (ranks - 1, ranks - 1),
            Wrap::Bounded => (owner, ranks - 1 - owner),
        };
        let mut near = vec![owner];
        for (steps, stride) in [(below, ranks - 1), (above, 1)] {
            let (mut coordinate, mut gap) = (owner, 0);
            for _ in 0..steps {
                budget.spend()?;
                coordinate = (coordinate + stride) % ranks;
                near.push(coordinate);
                gap += self.tiling.range(self.axis, coordinate).len();
                if gap > reach {
                    break;
                }
            }
        }
        near.sort_unstable();
        near.dedup();
        Ok(near)
    }

    /// `span` filled from global `index` onwards, for as long as the cells have one owner.
    fn cut_at_owner(&self, span: Span, index: usize, step: isize) -> Span {
        let owner = self.tiling.coordinate(self.axis, index).expect("sources lie on the axis");
        let owned = self.tiling.range(self.axis, owner);
        let len = match step {
            1 => span.len.min(owned.end - index),
            -1 => span.len.min(index - owned.start + 1),
            _ => span.len,
        };
        let from = self.widths.0 + (index - owned.start);
        Span { partner: owner, from, step: if len == 1 { 1 } else { step }, len, ..span }
    }

    /// What the padded global `index` holds, and for how many indices that goes on.
    fn source(&self, index: i128) -> Result<(Source, i128)> {
        let n = self.tiling.shape()[self.axis] as i128;
        let cell = |index: i128, step| Source::Cell { index: index as usize, step };
        if (0..n).contains(&index) {
            return Ok((cell(index, 1), n - index));
        }
        let (side, outside) = if index < 0 { (Side::Low, -index) } else { (Side::High, i128::MAX) };
        let periodic = self.tiling.grid().wrap()[self.axis] == Wrap::Periodic;
        let (source, reach) = match self.rules[side as usize] {
            Boundary::Untouched if !periodic => (Source::Untouched, outside),
            Boundary::Constant(()) if !periodic => (Source::Constant(side), outside),
            _ if n == 0 => {
                let message = format!("axis {} has no cells to copy into its ghosts", self.axis);
                return Err(error(ErrorKind::InvalidArgument, message));
            }
            _ if n == 1 => (cell(0, 0), outside),
            _ if periodic => (cell(index.rem_euclid(n), 1), n - index.rem_euclid(n)),
            rule @ (Boundary::Mirror | Boundary::Reflect) => {
                // The sources rise for `half` indices, then fall from the last cell for as many.
                let half = if rule == Boundary::Mirror { n } else { n - 1 };
                match index.rem_euclid(2 * half) {
                    phase if phase < half => (cell(phase, 1), half - phase),
                    phase => (cell(n - 1 - (phase - half), -1), 2 * half - phase),
                }
            }
            _ => (cell(index.clamp(0, n - 1), 0), outside),
        };
        Ok((source, reach.min(outside)))
    }
}

/// Joins the two ends of a row where one owner fills both. The end of one row and the start of the
/// next share a cache line and a page, so one pass down the array costs half as much as two.
fn pair_ends(spans: &[Span]) -> Vec<Span> {
    let plain = |span: &Span| span.ghost && span.step == 1;
    let mut paired = Vec::with_capacity(spans.len());
    for group in spans.chunk_by(|a, b| a.partner == b.partner) {
        match group {
            [low, between @ .., high] if plain(low) && plain(high) && low.len == high.len => {
                let twin = (high.from as isize - low.from as isize, (high.to - low.to) as isize);
                paired.push(Span { twin: Some(twin), ..*low });
                paired.extend(between);
            }
            _ => paired.extend(group),
        }
    }
    paired
}
