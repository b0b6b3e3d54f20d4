//! Runs a schedule for long vectors over channels, a chunk at a time.

use comm_core::internal::{Channel, Partial, Site};
use comm_core::{Communicator, Element, Result};

use super::halving::{Move, Store};
use crate::carried::{Reducing, put};
use crate::op::Combine;

/// Small enough to stay in cache between the writer and the reader.
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct Stream {
    moves: Vec<Move>,
    /// Ordered by peer.
    channels: Vec<Channel>,
    /// The move under way, and the elements that it has sent and received.
    next: usize,
    sent: usize,
    received: usize,
}

fn chunk<T>() -> usize {
    (CHUNK_BYTES / size_of::<T>()).max(1)
}

impl Stream {
    /// Collective, after an agreement.
    pub(super) fn connect<T>(comm: &Communicator, site: Site, moves: Vec<Move>) -> Result<Self> {
        let link = |step: &Move| match *step {
            Move::Transfer { peer, .. } => Some((peer, chunk::<T>() * size_of::<T>())),
            Move::Join(_) => None,
        };
        let mut links: Vec<_> = moves.iter().filter_map(link).collect();
        links.sort_unstable();
        links.dedup();
        let channels = Channel::connect(comm, site, &links)?;
        Ok(Self { moves, channels, next: 0, sent: 0, received: 0 })
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.sent, self.received) = (0, 0, 0);
    }

    /// Goes on until it is done (`None`), or has moved nothing for one turn. It then returns the
    /// peer that holds it up, and whether this call got anywhere.
    pub(super) fn advance<T: Element>(
        &mut self,
        buffer: &mut [T],
        scratch: &mut [T],
        op: &dyn Combine<T>,
    ) -> Result<Option<(usize, bool)>> {
        let (count, before) = (buffer.len(), (self.next, self.sent, self.received));
        while let Some(&step) = self.moves.get(self.next) {
            match step {
                Move::Join(piece) => {
                    op.append(&mut buffer[piece.range(count)], &scratch[piece.range(count)])
                }
                Move::Transfer { peer, store, send, receive } => {
                    let store = if store == Store::Buffer { &mut *buffer } else { &mut *scratch };
                    let index = self.channels.partition_point(|channel| channel.peer() < peer);
                    let channel = &mut self.channels[index];
                    let outgoing = send.map_or(0..0, |piece| piece.range(count));
                    let incoming = receive.map_or(0..0, |(piece, _)| piece.range(count));
                    while self.sent < outgoing.len() || self.received < incoming.len() {
                        let turn = (self.sent, self.received);
                        let rest = &store[outgoing.clone()][self.sent..];
                        let values = &rest[..rest.len().min(chunk::<T>())];
                        if !values.is_empty() && channel.try_send(|out| put(values, out))? {
                            self.sent += values.len();
                        }
                        let rest = &mut store[incoming.clone()][self.received..];
                        let len = rest.len().min(chunk::<T>());
                        if let Some((_, merge)) = receive.filter(|_| len > 0) {
                            let mut ours = Reducing { values: &mut rest[..len], op };
                            let read = channel.try_receive(|bytes| ours.read(0, merge, bytes))?;
                            self.received += read.transpose()?.map_or(0, |()| len);
                        }
                        if turn == (self.sent, self.received) {
                            return Ok(Some((
                                peer,
                                before != (self.next, self.sent, self.received),
                            )));
                        }
                    }
                }
            }
            (self.next, self.sent, self.received) = (self.next + 1, 0, 0);
        }
        for channel in &mut self.channels {
            if !channel.try_flush()? {
                return Ok(Some((channel.peer(), false)));
            }
        }
        Ok(None)
    }
}
