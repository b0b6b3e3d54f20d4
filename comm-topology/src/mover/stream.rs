//! Moves cells from one array to another in a blocking call, through buffers of a bounded size.
//!
//! The traffic with a peer is cut into pieces, and the two swap one message for each.

use std::slice::from_ref;

use comm_collectives::Collectives;
use comm_collectives::op::Max;
use comm_core::internal::channel::{Channel, Flow};
use comm_core::internal::plan::{Lifecycle, Status};
use comm_core::internal::progress::Site;
use comm_core::{Communicator, Element, Result};

use super::header::{Direction, HEADER, Names};
use super::message::{Pack, Unpack};
use super::part::Link;
use crate::array::fields::{Reader, Writer};

/// One piece for each peer aims at this many bytes, within the bounds for one.
const BUDGET: usize = 2 << 20;
const SMALLEST_PIECE: usize = 4 << 10;
/// Small enough to stay in cache between the writer and the reader.
const LARGEST_PIECE: usize = 64 << 10;

const NAMES: Names = Names { plan: "redistribution", calls: &["`forward`", "`backward`"] };

/// The most cells of `size` bytes in a piece, if this rank has so many `peers`. Collective, and the
/// same on every rank.
pub(crate) fn piece_cells(comm: &Communicator, peers: usize, size: usize) -> Result<usize> {
    let share = BUDGET / comm.all_reduce(&peers, Max)?.max(1);
    Ok((share.clamp(SMALLEST_PIECE, LARGEST_PIECE) / size).max(1))
}

#[derive(Debug)]
struct Lane {
    channel: Channel,
    pieces: Vec<Link>,
    sent: usize,
    received: usize,
}

#[derive(Debug)]
pub(crate) struct Stream {
    rank: usize,
    lanes: Lifecycle<Vec<Lane>>,
    /// The bytes that a forward call sends, and a reverse one.
    bytes: [usize; 2],
}

impl Stream {
    /// Collective, after an agreement. Each peer has as many pieces for this rank, the other way round.
    /// A piece's `owned` lies in the first array and its `ghosts` in the second.
    pub(crate) fn connect(
        comm: &Communicator,
        site: Site,
        routes: Vec<(usize, Vec<Link>)>,
        size: usize,
    ) -> Result<Self> {
        let longest = |pieces: &[Link]| {
            pieces.iter().map(|it| it.owned.cells.max(it.ghosts.cells)).max().unwrap_or(0)
        };
        let capacities: Vec<_> =
            routes.iter().map(|(peer, pieces)| (*peer, HEADER + size * longest(pieces))).collect();
        let bytes = routes.iter().flat_map(|(_, pieces)| pieces).fold([0; 2], |[out, back], it| {
            [out + size * it.owned.cells, back + size * it.ghosts.cells]
        });
        let channels = Channel::connect(comm, site, Flow::Paired, &capacities)?;
        let lane = |(channel, (_, pieces))| Lane { channel, pieces, sent: 0, received: 0 };
        let lanes = Lifecycle::new(channels.into_iter().zip(routes).map(lane).collect());
        Ok(Self { rank: comm.rank(), lanes, bytes })
    }

    pub(crate) fn bytes(&self, direction: Direction) -> usize {
        self.bytes[direction as usize]
    }

    /// Sends the peers their cells of `from`, and puts theirs into `to`. `local` copies the rest.
    pub(crate) fn run<T: Element>(
        &mut self,
        site: Site,
        direction: Direction,
        from: &[T],
        to: &mut [T],
        local: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        // After a call that was cut short, `finish` gives its error again.
        if !self.lanes.is_running() {
            self.lanes.begin().iter_mut().for_each(|lane| (lane.sent, lane.received) = (0, 0));
        }
        local(to);
        let mut outcome = Ok(());
        self.lanes.finish(site, |lanes| {
            let mut status = Status::Done;
            for lane in lanes {
                lane.try_send(direction, from)?;
                if let Some(Err(cause)) = lane.try_receive(self.rank, direction, to)? {
                    outcome = Err(cause);
                }
                if lane.received < lane.pieces.len() || !lane.channel.try_flush()? {
                    status = Status::Waiting(lane.channel.peer());
                }
            }
            Ok(status)
        })?;
        outcome
    }
}

impl Lane {
    fn try_send<T: Element>(&mut self, direction: Direction, from: &[T]) -> Result<()> {
        let Some(piece) = self.pieces.get(self.sent).filter(|_| self.sent == self.received) else {
            return Ok(());
        };
        let part = if direction == Direction::Forward { &piece.owned } else { &piece.ghosts };
        self.channel.expect()?;
        self.sent += usize::from(self.channel.try_send(|buffer| {
            let len = HEADER + part.cells * size_of::<T>();
            let (header, message) = buffer[..len].split_at_mut(HEADER);
            Pack { parts: from_ref(part), message }.field(from);
            header.copy_from_slice(&direction.header());
            len
        })?);
        Ok(())
    }

    /// What became of the next piece, if it has come.
    fn try_receive<T: Element>(
        &mut self,
        rank: usize,
        direction: Direction,
        to: &mut [T],
    ) -> Result<Option<Result<()>>> {
        if self.received == self.sent {
            return Ok(None);
        }
        let (piece, peer) = (&self.pieces[self.received], self.channel.rank());
        let part = if direction == Direction::Forward { &piece.ghosts } else { &piece.owned };
        self.channel.try_receive(|bytes| {
            if bytes[0] != direction as u8 {
                // The peer sees the same in our first piece, and stops too.
                (self.sent, self.received) = (self.pieces.len(), self.pieces.len());
                return Err(NAMES.mismatch([(rank, direction as u8), (peer, bytes[0])]));
            }
            self.received += 1;
            Unpack { parts: from_ref(part), message: &bytes[HEADER..] }.field(to)
        })
    }
}
