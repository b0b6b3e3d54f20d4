//! Who sends to whom in an all-reduce. Pure functions of a position and the number of positions.
//!
//! Both schedules only ever merge adjacent runs of positions, so they suit operations that do not
//! commute. A position's steps with one peer match that peer's steps with it, in order.

mod nodes;
mod ordered;
#[cfg(any(test, feature = "testing"))]
pub mod simulation;
#[cfg(test)]
mod tests;

pub use nodes::NodeMap;
pub use ordered::{Grouping, OrderedSchedule, Slot, Stage, UNMERGED_BYTES, aligned_len};

/// What to do with a value that arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// It is the left operand.
    Left,
    /// It is the right operand.
    Right,
    /// It is the final result.
    Replace,
}

/// One message to a peer, one from it, or both, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The other position.
    pub peer: usize,
    /// Whether to send our value.
    pub send: bool,
    /// What to do with the peer's value, if it sends one.
    pub receive: Option<Merge>,
}

impl Step {
    fn send(peer: usize) -> Self {
        Self { peer, send: true, receive: None }
    }

    fn receive(peer: usize, merge: Merge) -> Self {
        Self { peer, send: false, receive: Some(merge) }
    }

    fn swap(position: usize, peer: usize) -> Self {
        let merge = if peer < position { Merge::Left } else { Merge::Right };
        Self { peer, send: true, receive: Some(merge) }
    }
}

/// 1, 2, 4 and so on, below `limit`.
pub fn distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..limit.next_power_of_two().trailing_zeros()).map(|level| 1 << level)
}

/// Combines in the order of the reduction tree: (0, 1), (2, 3) and so on, with an unpaired last
/// value carried up. It takes log₂ `size` rounds for a power of two, and under twice that otherwise.
pub fn tree_order(position: usize, size: usize) -> Vec<Step> {
    // Blocks of the largest power of two that divides the size swap within themselves. Then the
    // positions at one place in each block climb the rest of the tree, and come down again.
    let width = 1 << size.trailing_zeros();
    let mut steps: Vec<Step> =
        distances(width).map(|distance| Step::swap(position, position ^ distance)).collect();
    let (block, blocks) = (position / width, size / width);
    let mut descent = Vec::new();
    for distance in distances(blocks).filter(|distance| block ^ distance < blocks) {
        let peer = position ^ (distance * width);
        if 2 * distance >= blocks {
            steps.push(Step::swap(position, peer));
        } else if block & distance == 0 {
            steps.push(Step::receive(peer, Merge::Right));
            descent.push(Step::send(peer));
        } else {
            steps.extend([Step::send(peer), Step::receive(peer, Merge::Replace)]);
            break;
        }
    }
    steps.extend(descent.into_iter().rev());
    steps
}

/// Takes at most ⌊log₂ `size`⌋ + 2 rounds, by pairing off positions until a power of two is left.
pub fn fewest_rounds(position: usize, size: usize) -> Vec<Step> {
    let folding = Folding::new(size);
    let Some(seat) = folding.seat(position) else {
        return vec![Step::send(position - 1), Step::receive(position - 1, Merge::Replace)];
    };
    let partner = folding.partner(seat);
    let swaps = distances(folding.seats)
        .map(|distance| Step::swap(position, folding.position(seat ^ distance)));
    let first = partner.map(|peer| Step::receive(peer, Merge::Right));
    first.into_iter().chain(swaps).chain(partner.map(Step::send)).collect()
}

/// Fits any number of positions into a power of two of seats: the first few even positions each
/// stand in for the odd one after them.
#[derive(Clone, Copy, Debug)]
pub struct Folding {
    /// A power of two.
    pub seats: usize,
    pairs: usize,
}

impl Folding {
    /// Folds `size` positions into as many seats as they can fill.
    pub fn new(size: usize) -> Self {
        Self::with_seats(size, 1 << size.ilog2())
    }

    /// Folds `size` positions, which are at least `seats` and at most twice as many.
    pub fn with_seats(size: usize, seats: usize) -> Self {
        Self { seats, pairs: size - seats }
    }

    /// A position's seat, or `None` if the position before it stands in for it.
    pub fn seat(self, position: usize) -> Option<usize> {
        if position >= 2 * self.pairs {
            return Some(position - self.pairs);
        }
        position.is_multiple_of(2).then_some(position / 2)
    }

    /// The position in a seat.
    pub fn position(self, seat: usize) -> usize {
        seat + seat.min(self.pairs)
    }

    /// The position that a seat stands in for.
    pub fn partner(self, seat: usize) -> Option<usize> {
        (seat < self.pairs).then_some(2 * seat + 1)
    }
}
