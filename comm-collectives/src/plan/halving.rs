//! The schedule for long vectors: a reduce-scatter by recursive halving, then an all-gather. Each
//! rank moves O(count) data in O(log P) steps. Pure functions of the rank and the size.

use std::ops::Range;

use comm_core::internal::schedule::{Folding, Merge, distances};

/// One of `of` nearly equal parts of the vector, where `of` is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    index: usize,
    of: usize,
}

impl Piece {
    const WHOLE: Self = Self { index: 0, of: 1 };

    /// What is left to a seat once the vector has been halved into `of` parts. Neighbours split
    /// first, as the tree order needs, so the seat's lowest bit picks the half.
    fn of_seat(seat: usize, of: usize) -> Self {
        Self { index: seat.reverse_bits().unbounded_shr(usize::BITS - of.ilog2()), of }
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
    /// Sends one piece of a store while it receives another.
    Transfer { peer: usize, store: Store, send: Option<Piece>, receive: Option<(Piece, Merge)> },
    /// Combines a piece of the buffer with the scratch on its right.
    Join(Piece),
}

fn send(peer: usize, store: Store, piece: Piece) -> Move {
    Move::Transfer { peer, store, send: Some(piece), receive: None }
}

fn receive(peer: usize, store: Store, piece: Piece, merge: Merge) -> Move {
    Move::Transfer { peer, store, send: None, receive: Some((piece, merge)) }
}

/// A step of the reduce-scatter with the seat at `distance`, who is rank `peer`.
fn halve(seat: usize, distance: usize, peer: usize) -> Move {
    let [ours, theirs] = [seat, seat ^ distance].map(|seat| Piece::of_seat(seat, 2 * distance));
    let receive = Some((ours, side(seat, distance)));
    Move::Transfer { peer, store: Store::Buffer, send: Some(theirs), receive }
}

/// `halve` and `double` at once. It moves as many bytes, but passes over the piece only once.
fn swap(seat: usize, distance: usize, peer: usize) -> Move {
    let piece = Piece::of_seat(seat, distance);
    let receive = Some((piece, side(seat, distance)));
    Move::Transfer { peer, store: Store::Buffer, send: Some(piece), receive }
}

fn side(seat: usize, distance: usize) -> Merge {
    if seat & distance == 0 { Merge::Right } else { Merge::Left }
}

/// The step of the all-gather that undoes `halve`.
fn double(seat: usize, distance: usize, peer: usize) -> Move {
    let [ours, theirs] = [seat, seat ^ distance].map(|seat| Piece::of_seat(seat, 2 * distance));
    let receive = Some((theirs, Merge::Replace));
    Move::Transfer { peer, store: Store::Buffer, send: Some(ours), receive }
}

/// Pairs off ranks until a power of two is left.
pub(super) fn fastest(rank: usize, size: usize) -> Vec<Move> {
    use Store::Buffer;
    let folding = Folding::new(size);
    let Some(seat) = folding.seat(rank) else {
        let peer = rank - 1;
        return vec![
            send(peer, Buffer, Piece::WHOLE),
            receive(peer, Buffer, Piece::WHOLE, Merge::Replace),
        ];
    };
    let (partner, peer) = (folding.partner(seat), |distance| folding.position(seat ^ distance));
    let mut moves = Vec::new();
    moves.extend(partner.map(|peer| receive(peer, Buffer, Piece::WHOLE, Merge::Right)));
    let last = folding.seats / 2;
    moves.extend(distances(last).map(|distance| halve(seat, distance, peer(distance))));
    moves.extend((last > 0).then(|| swap(seat, last, peer(last))));
    moves.extend(distances(last).rev().map(|distance| double(seat, distance, peer(distance))));
    moves.extend(partner.map(|peer| send(peer, Buffer, Piece::WHOLE)));
    moves
}

/// Keeps the order of the reduction tree.
///
/// The binary digits of `size` cut the ranks into blocks, largest first, and the tree is
/// `first ∘ (second ∘ (third ∘ ...))`. Each block halves within itself. A block's pieces then go to
/// the block before it, which spreads them over its own, smaller pieces and joins them.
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
                Piece::of_seat(seat, next_width),
                Merge::Replace,
            ));
        }
        for distance in distances(width).filter(|&distance| distance >= next_width) {
            let piece = Piece::of_seat(seat | distance, 2 * distance);
            if seat < distance {
                moves.push(send(rank + distance, Scratch, piece));
            } else if seat < 2 * distance {
                moves.push(receive(rank - distance, Scratch, piece, Merge::Replace));
            }
        }
        moves.push(Move::Join(Piece::of_seat(seat, width)));
    }
    if let Some(before) = before {
        let (peer, piece) = (before + seat, Piece::of_seat(seat, width));
        moves.extend([send(peer, Buffer, piece), receive(peer, Buffer, piece, Merge::Replace)]);
    }
    for distance in distances(width).rev() {
        moves.push(double(seat, distance, rank ^ distance));
        if next_width == Some(distance) && seat < distance {
            moves.push(send(rank + width, Buffer, Piece::of_seat(seat, distance)));
        }
    }
    moves
}

#[cfg(test)]
mod tests;
