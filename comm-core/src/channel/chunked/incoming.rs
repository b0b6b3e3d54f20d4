//! The receiving half of a chunked message: choosing it, checking it and taking it in.

use std::collections::VecDeque;

use bytemuck::{cast_slice, cast_slice_mut};

use super::header::{Body, Header, Shape};
use super::{Buffers, Ends};
use crate::channel::tag;
use crate::error::{ErrorKind, Result, error};
use crate::memory::{AlignedBytes, try_aligned};
use crate::progress::site::Peer;
use crate::sys::p2p::{Arrival, Pattern};

/// A message to receive.
pub(crate) struct Incoming<'a> {
    /// In the communicator's ranks and tags.
    pub(crate) pattern: Pattern,
    /// The buffer's, whose element is called `name`.
    pub(crate) shape: Shape,
    pub(crate) name: &'static str,
    /// Takes the aligned bytes of the elements from an index on.
    pub(crate) write: &'a mut dyn FnMut(usize, &[u8]) -> Result<()>,
}

/// A message that has been received.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Received {
    pub(crate) peer: usize,
    pub(crate) tag: u32,
    pub(crate) len: usize,
}

/// A header and its body, in memory of their own.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) memory: Vec<AlignedBytes>,
    pub(super) len: usize,
}

impl Part {
    fn bytes(&self) -> &[u8] {
        &cast_slice(&self.memory)[..self.len]
    }
}

/// An opening that no receive has selected yet, from a rank of the network.
#[derive(Debug)]
pub(super) struct Early {
    pub(super) from: usize,
    pub(super) message: Part,
}

impl Incoming<'_> {
    #[inline]
    fn source(&self, ends: Ends<'_>) -> Option<usize> {
        self.pattern.source.map(|rank| ends.members.peer(rank).in_network)
    }

    #[inline]
    pub(super) fn selects(&self, ends: Ends<'_>, from: usize, header: &Header) -> bool {
        header.context == ends.context
            && self.pattern.tag.is_none_or(|tag| tag == header.tag)
            && self.source(ends).is_none_or(|source| source == from)
    }

    #[inline]
    pub(super) fn first_of(&self, ends: Ends<'_>, early: &VecDeque<Early>) -> Option<usize> {
        early
            .iter()
            .position(|it| self.selects(ends, it.from, &Header::split(it.message.bytes()).0))
    }

    /// Whether the buffer can take the message of the rank `peer`.
    #[inline]
    pub(super) fn admit(&self, peer: usize, header: &Header) -> Result<Received> {
        let (Shape { len, size, element }, ours, name) = (header.shape, self.shape, self.name);
        let (kind, text) = if (size, element) != (ours.size, ours.element) {
            let text = format!("rank {peer} sent elements of {size} bytes that are not {name}");
            (ErrorKind::InvalidData, text)
        } else if len > ours.len {
            let text =
                format!("rank {peer} sent {len} elements, but the buffer holds {}", ours.len);
            (ErrorKind::Length, text)
        } else {
            return Ok(Received { peer, tag: header.tag, len });
        };
        Err(error(kind, text).naming(&[peer]))
    }

    /// Writes the `body` of a part with these chunks, unless the message has gone wrong before.
    #[inline]
    fn unpack(
        &mut self,
        so_far: &mut Result<Received>,
        (header, mut body): (Header, &[u8]),
        mut chunks: impl Iterator<Item = (usize, usize)>,
    ) {
        let Ok(Received { peer, .. }) = *so_far else { return };
        let written = if header.body == Body::Failure {
            let text = format!("rank {peer} could not send: {}", String::from_utf8_lossy(body));
            Err(error(ErrorKind::Device, text).naming(&[peer]))
        } else {
            chunks.try_for_each(|(start, bytes)| {
                (self.write)(start, body.split_off(..bytes).expect("both ends cut alike"))
            })
        };
        if let Err(cause) = written {
            *so_far = Err(cause);
        }
    }
}

enum Stage {
    Opening,
    /// The chunk of this index is awaited. One that cannot be written is still taken, so that the
    /// sender goes on.
    Chunk(usize, Peer),
    Over,
}

/// A receive under way. It must be stepped until it is over.
pub(super) struct Receiving<'a, 'm> {
    ends: Ends<'a>,
    message: Incoming<'m>,
    buffers: &'a mut Buffers,
    early: &'a mut VecDeque<Early>,
    stage: Stage,
    /// From the opening on.
    outcome: Option<Result<Received>>,
}

impl<'a, 'm> Receiving<'a, 'm> {
    #[inline]
    pub(super) fn start(
        ends: Ends<'a>,
        message: Incoming<'m>,
        buffers: &'a mut Buffers,
        early: &'a mut VecDeque<Early>,
    ) -> Result<Self> {
        let known = message.first_of(ends, early).and_then(|index| early.remove(index));
        let mut this = Self { ends, message, buffers, early, stage: Stage::Over, outcome: None };
        match known {
            Some(Early { from, message }) => this.open(from, Some(message.bytes()), 0)?,
            None => this.await_opening()?,
        }
        Ok(this)
    }

    #[inline]
    fn await_opening(&mut self) -> Result<()> {
        let (memory, from) =
            (cast_slice_mut(&mut self.buffers.opening), self.message.source(self.ends));
        // SAFETY: all ranks' openings have this capacity, and it is read once the message has come.
        // Device messages do not nest, so it is the only receive.
        unsafe { self.ends.wire.receive(memory, from, tag::OPENING) }?;
        self.stage = Stage::Opening;
        Ok(())
    }

    fn await_chunk(&mut self, index: usize, peer: Peer) -> Result<()> {
        let memory = cast_slice_mut(&mut self.buffers.chunks[index % 2]);
        // SAFETY: all ranks' chunks have this capacity, and it is read once the message has come.
        // The receive before it is over.
        unsafe { self.ends.wire.receive(memory, Some(peer.in_network), tag::CHUNK) }?;
        self.stage = Stage::Chunk(index, peer);
        Ok(())
    }

    /// Takes up the selected opening: `early`, or else so many `bytes` of our buffer.
    #[inline]
    fn open(&mut self, from: usize, early: Option<&[u8]>, bytes: usize) -> Result<()> {
        let opening = early.unwrap_or_else(|| &cast_slice(&self.buffers.opening)[..bytes]);
        let (members, (header, body)) = (self.ends.members, Header::split(opening));
        let rank = self.message.pattern.source.unwrap_or_else(|| members.rank_of(from));
        let outcome = self.outcome.insert(self.message.admit(rank, &header));
        if header.body == Body::Announcement {
            return self.await_chunk(0, members.peer(rank));
        }
        self.message.unpack(outcome, (header, body), header.shape.chunks());
        Ok(())
    }

    /// Whom it waits for, unless any rank will do.
    #[inline]
    pub(super) fn peer(&self) -> Option<Peer> {
        match self.stage {
            Stage::Chunk(.., peer) => Some(peer),
            _ => self.message.pattern.source.map(|rank| self.ends.members.peer(rank)),
        }
    }

    /// Takes in at most one part, and says whether the message is over.
    #[inline]
    pub(super) fn step(&mut self) -> Result<bool> {
        if matches!(self.stage, Stage::Over) {
            return Ok(true);
        }
        let Some(arrival) = self.ends.wire.arrival()? else { return Ok(false) };
        match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Chunk(index, peer) => self.take_chunk(index, peer, arrival.bytes)?,
            _ => self.take_opening(arrival)?,
        }
        Ok(matches!(self.stage, Stage::Over))
    }

    #[inline]
    fn take_opening(&mut self, Arrival { source: from, bytes: len, .. }: Arrival) -> Result<()> {
        let opening = &cast_slice(&self.buffers.opening)[..len];
        if self.message.selects(self.ends, from, &Header::split(opening).0) {
            return self.open(from, None, len);
        }
        let mut memory = try_aligned(len)?;
        cast_slice_mut(&mut memory)[..len].copy_from_slice(opening);
        self.early.push_back(Early { from, message: Part { memory, len } });
        self.await_opening()
    }

    fn take_chunk(&mut self, index: usize, peer: Peer, bytes: usize) -> Result<()> {
        let (header, _) = Header::split(cast_slice(&self.buffers.chunks[index % 2]));
        if header.body == Body::Elements && header.shape.chunk(index + 1).is_some() {
            self.await_chunk(index + 1, peer)?;
        }
        let part = Header::split(&cast_slice(&self.buffers.chunks[index % 2])[..bytes]);
        let outcome = self.outcome.as_mut().expect("the opening came first");
        self.message.unpack(outcome, part, header.shape.chunk(index).into_iter());
        Ok(())
    }

    #[inline]
    pub(super) fn end(self) -> Result<Received> {
        self.outcome.expect("the receive was stepped until it was over")
    }
}
