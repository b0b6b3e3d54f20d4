//! Runs a schedule for long vectors over channels, a chunk at a time.

use std::ops::Range;

use comm_core::internal::{Channel, Flow, Partial, Site};
use comm_core::{Communicator, Element, Result};

use super::halving::{Move, Store};
use crate::carried::{Reducing, put};
use crate::op::Combine;

/// Small enough to stay in cache between the writer and the reader.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Stream {
    moves: Vec<Move>,
    /// For the moves that go one way, and for those that go both. Each is ordered by peer.
    channels: [Vec<Channel>; 2],
    /// The move under way, and the chunks that it has sent and received.
    next: usize,
    sent: usize,
    received: usize,
}

fn chunk_len<T>() -> usize {
    (CHUNK_BYTES / size_of::<T>()).max(1)
}

/// A chunk of `range`, which is empty past its end.
fn chunk<T>(range: &Range<usize>, index: usize) -> Range<usize> {
    let edge = |index: usize| range.end.min(range.start + index * chunk_len::<T>());
    edge(index)..edge(index + 1)
}

impl Stream {
    /// Collective, after an agreement.
    pub(super) fn connect<T>(comm: &Communicator, site: Site, moves: Vec<Move>) -> Result<Self> {
        let connect = |flow| {
            let link = |step: &Move| match *step {
                Move::Transfer { peer, send, receive, .. }
                    if (send.is_some() && receive.is_some()) == (flow == Flow::Paired) =>
                {
                    Some((peer, chunk_len::<T>() * size_of::<T>()))
                }
                _ => None,
            };
            let mut links: Vec<_> = moves.iter().filter_map(link).collect();
            links.sort_unstable();
            links.dedup();
            Channel::connect(comm, site, flow, &links)
        };
        let channels = [connect(Flow::Free)?, connect(Flow::Paired)?];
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
                    let channels =
                        &mut self.channels[usize::from(send.is_some() && receive.is_some())];
                    let index = channels.partition_point(|channel| channel.peer() < peer);
                    let channel = &mut channels[index];
                    let outgoing = send.map_or(0..0, |piece| piece.range(count));
                    let incoming = receive.map_or(0..0, |(piece, _)| piece.range(count));
                    // Paired ends send equally many chunks, so the last may be empty.
                    let chunks = outgoing.len().max(incoming.len()).div_ceil(chunk_len::<T>());
                    let (sends, receives) =
                        (send.map_or(0, |_| chunks), receive.map_or(0, |_| chunks));
                    while self.sent < sends || self.received < receives {
                        let turn = (self.sent, self.received);
                        if self.sent < sends {
                            let values = &store[chunk::<T>(&outgoing, self.sent)];
                            self.sent += usize::from(channel.try_send(|out| put(values, out))?);
                        }
                        // A chunk may be the one that is sent, so it goes before it is overwritten.
                        let ready = if send.is_some() { self.sent } else { receives };
                        if let Some((_, merge)) = receive.filter(|_| self.received < ready) {
                            let values = &mut store[chunk::<T>(&incoming, self.received)];
                            let mut ours = Reducing { values, op };
                            let read = channel.try_receive(|bytes| ours.read(0, merge, bytes))?;
                            self.received += usize::from(read.transpose()?.is_some());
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
        for channel in self.channels.iter_mut().flatten() {
            if !channel.try_flush()? {
                return Ok(Some((channel.peer(), false)));
            }
        }
        Ok(None)
    }
}
