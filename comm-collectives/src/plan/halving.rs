//! The schedule for long vectors: a reduce-scatter by recursive halving, then an all-gather. Each
//! rank moves O(count) data in O(log P) steps. Pure functions of a rank and the nodes.

use std::ops::Range;

use comm_core::internal::plan::schedule::{Folding, Merge, NodeMap, distances};

/// One of `of` nearly equal parts of the vector, where `of` is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fraction {
    index: usize,
    of: usize,
}

impl Fraction {
    const WHOLE: Self = Self { index: 0, of: 1 };

    /// What is left to a seat once the vector has been halved into `of` parts. Neighbours split
    /// first, as the tree order needs, so the seat's lowest bit picks the half.
    fn of_seat(seat: usize, of: usize) -> Self {
        Self { index: seat.reverse_bits().unbounded_shr(usize::BITS - of.ilog2()), of }
    }

    /// This much of `outer`.
    fn within(self, outer: Self) -> Self {
        Self { index: outer.index * self.of + self.index, of: outer.of * self.of }
    }

    pub(super) fn range(self, count: usize) -> Range<usize> {
        let edge = |index: usize| ((count as u128 * index as u128) >> self.of.ilog2()) as usize;
        edge(self.index)..edge(self.index + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Store {
    /// The user's buffer.
    Buffer,
    /// Holds the result of the higher ranks, until it meets ours.
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// Sends one fraction of a store while it receives another.
    Transfer {
        peer: usize,
        store: Store,
        send: Option<Fraction>,
        receive: Option<(Fraction, Merge)>,
    },
    /// Combines a fraction of the buffer with the scratch on its right.
    Join(Fraction),
}

fn send(peer: usize, store: Store, fraction: Fraction) -> Move {
    Move::Transfer { peer, store, send: Some(fraction), receive: None }
}

fn receive(peer: usize, store: Store, fraction: Fraction, merge: Merge) -> Move {
    Move::Transfer { peer, store, send: None, receive: Some((fraction, merge)) }
}

/// A step of the reduce-scatter with the seat at `distance`, who is rank `peer`.
fn halve(seat: usize, distance: usize, peer: usize) -> Move {
    let [ours, theirs] = [seat, seat ^ distance].map(|seat| Fraction::of_seat(seat, 2 * distance));
    let receive = Some((ours, side(seat, distance)));
    Move::Transfer { peer, store: Store::Buffer, send: Some(theirs), receive }
}

/// `halve` and `double` at once. It moves as many bytes, but passes over the fraction only once.
fn swap(seat: usize, distance: usize, peer: usize) -> Move {
    let fraction = Fraction::of_seat(seat, distance);
    let receive = Some((fraction, side(seat, distance)));
    Move::Transfer { peer, store: Store::Buffer, send: Some(fraction), receive }
}

impl Move {
    /// A swap as the `halve` and the `double` that it stands for, in which each end combines half.
    pub(super) fn unswapped(self) -> Option<[Self; 2]> {
        let Self::Transfer { peer, store, send: Some(sent), receive: Some((whole, merge)) } = self
        else {
            return None;
        };
        let seat = usize::from(merge == Merge::Left);
        let [ours, theirs] = [seat, 1 - seat].map(|seat| Fraction::of_seat(seat, 2).within(whole));
        let transfer = |send, receive| Self::Transfer {
            peer,
            store,
            send: Some(send),
            receive: Some(receive),
        };
        (sent == whole && merge != Merge::Replace)
            .then(|| [transfer(theirs, (ours, merge)), transfer(ours, (theirs, Merge::Replace))])
    }
}

fn side(seat: usize, distance: usize) -> Merge {
    if seat & distance == 0 { Merge::Right } else { Merge::Left }
}

/// The step of the all-gather that undoes `halve`.
fn double(seat: usize, distance: usize, peer: usize) -> Move {
    let [ours, theirs] = [seat, seat ^ distance].map(|seat| Fraction::of_seat(seat, 2 * distance));
    let receive = Some((theirs, Merge::Replace));
    Move::Transfer { peer, store: Store::Buffer, send: Some(ours), receive }
}

/// Pairs off positions until one is left for each seat, and halves the vector into `parts`. Each seat
/// then makes its `middle` moves, and the result returns the way it came.
fn there_and_back(
    rank_at: impl Fn(usize) -> usize,
    position: usize,
    folding: Folding,
    parts: usize,
    middle: impl FnOnce(usize) -> Vec<Move>,
) -> Vec<Move> {
    let (store, whole) = (Store::Buffer, Fraction::WHOLE);
    let Some(seat) = folding.seat(position) else {
        let peer = rank_at(position - 1);
        return vec![send(peer, store, whole), receive(peer, store, whole, Merge::Replace)];
    };
    let partner = folding.partner(seat).map(&rank_at);
    let peer = |distance| rank_at(folding.position(seat ^ distance));
    let mut moves = Vec::new();
    moves.extend(partner.map(|peer| receive(peer, store, whole, Merge::Right)));
    moves.extend(distances(parts).map(|distance| halve(seat, distance, peer(distance))));
    moves.extend(middle(seat));
    moves.extend(distances(parts).rev().map(|distance| double(seat, distance, peer(distance))));
    moves.extend(partner.map(|peer| send(peer, store, whole)));
    moves
}

/// Reduces the whole vector among `size` positions, whatever their nodes.
fn among(rank_at: impl Fn(usize) -> usize, position: usize, size: usize) -> Vec<Move> {
    let folding = Folding::new(size);
    let last = folding.seats / 2;
    there_and_back(&rank_at, position, folding, last, |seat| {
        Vec::from_iter((last > 0).then(|| swap(seat, last, rank_at(folding.position(seat ^ last)))))
    })
}

/// Pairs off ranks until a power of two is left.
pub(super) fn fastest(rank: usize, size: usize) -> Vec<Move> {
    among(|rank| rank, rank, size)
}

/// Whether an operation may merge in the order of the positions.
#[inline]
pub(super) fn may_go_by_node(nodes: &NodeMap, commutes: bool) -> bool {
    commutes || !nodes.is_interleaved()
}

/// Merges in the order of the positions. Each node shares the vector out among its ranks, which then
/// reduce their shares with the other nodes, all at once.
pub(super) fn by_node(nodes: &NodeMap, position: usize) -> Vec<Move> {
    let sizes = (0..nodes.count()).map(|node| nodes.ranks_on(node).len());
    let seats = 1 << sizes.clone().min().unwrap_or(1).ilog2();
    if sizes.max() > Some(2 * seats) {
        // Most ranks of the large nodes would get no share. Neighbours exchange the most, so this
        // too keeps most of the data off the network.
        return among(|position| nodes.ranks()[position], position, nodes.ranks().len());
    }
    let folding = |node| Folding::with_seats(nodes.ranks_on(node).len(), seats);
    let (node, place) = nodes.locate(position);
    there_and_back(
        |place| nodes.ranks_on(node)[place],
        place,
        folding(node),
        seats,
        |seat| {
            let rank_at = |node| nodes.ranks_on(node)[folding(node).position(seat)];
            let (mut moves, share) =
                (among(rank_at, node, nodes.count()), Fraction::of_seat(seat, seats));
            for step in &mut moves {
                if let Move::Transfer { send, receive, .. } = step {
                    *send = send.map(|part| part.within(share));
                    *receive = receive.map(|(part, merge)| (part.within(share), merge));
                }
            }
            moves
        },
    )
}

/// Keeps the order of the reduction tree.
///
/// The binary digits of `size` cut the ranks into blocks, largest first, and the tree is
/// `first ∘ (second ∘ (third ∘ ...))`. Each block halves within itself. A block's fractions then go to
/// the block before it, which spreads them over its own, smaller fractions and joins them.
pub(super) fn tree_order(rank: usize, size: usize) -> Vec<Move> {
    use Store::{Buffer, Scratch};
    if size.is_power_of_two() {
        return fastest(rank, size);
    }
    let width = 1 << (rank ^ size).ilog2();
    let (seat, start) = (rank % width, rank - rank % width);
    let before = (start > 0).then(|| start - (1 << start.trailing_zeros()));
    let next_width = (size % width).checked_ilog2().map(|bits| 1 << bits);

    let mut moves: Vec<Move> =
        distances(width).map(|distance| halve(seat, distance, rank ^ distance)).collect();
    if let Some(next_width) = next_width {
        if seat < next_width {
            moves.push(receive(
                rank + width,
                Scratch,
                Fraction::of_seat(seat, next_width),
                Merge::Replace,
            ));
        }
        for distance in distances(width).filter(|&distance| distance >= next_width) {
            let fraction = Fraction::of_seat(seat | distance, 2 * distance);
            if seat < distance {
                moves.push(send(rank + distance, Scratch, fraction));
            } else if seat < 2 * distance {
                moves.push(receive(rank - distance, Scratch, fraction, Merge::Replace));
            }
        }
        moves.push(Move::Join(Fraction::of_seat(seat, width)));
    }
    if let Some(before) = before {
        let (peer, fraction) = (before + seat, Fraction::of_seat(seat, width));
        moves.extend([
            send(peer, Buffer, fraction),
            receive(peer, Buffer, fraction, Merge::Replace),
        ]);
    }
    for distance in distances(width).rev() {
        moves.push(double(seat, distance, rank ^ distance));
        if next_width == Some(distance) && seat < distance {
            moves.push(send(rank + width, Buffer, Fraction::of_seat(seat, distance)));
        }
    }
    moves
}

#[cfg(test)]
mod tests;
