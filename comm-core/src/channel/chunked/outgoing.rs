//! The sending half of a chunked message.

use bytemuck::cast_slice_mut;

use super::header::{Body, HEADER, Header, SHORT_BYTES, Shape, TEXT_BYTES};
use super::incoming::Part;
use super::wire::Sent;
use super::{Buffers, Ends};
use crate::channel::tag;
use crate::error::Result;
use crate::memory::try_aligned;
use crate::progress::site::Peer;

/// A message to send.
pub(crate) struct Outgoing<'a> {
    pub(crate) to: usize,
    pub(crate) tag: u32,
    pub(crate) shape: Shape,
    /// Fills aligned bytes with the elements from an index on.
    pub(crate) read: &'a dyn Fn(usize, &mut [u8]) -> Result<()>,
}

impl Outgoing<'_> {
    #[inline]
    pub(super) fn header(&self, context: u64) -> Header {
        Header { context, shape: self.shape, tag: self.tag, body: Body::Elements }
    }

    /// Writes a part with these chunks into `memory`, or else one that says why it could not.
    /// Returns the part's length too.
    #[inline]
    fn pack(
        &self,
        header: Header,
        mut chunks: impl Iterator<Item = (usize, usize)>,
        memory: &mut [u8],
    ) -> (usize, Result<()>) {
        let read = chunks.try_fold(0, |used, (start, bytes)| {
            (self.read)(start, &mut memory[HEADER + used..][..bytes]).map(|()| used + bytes)
        });
        match read {
            Ok(bytes) => (header.put(memory, bytes), Ok(())),
            Err(cause) => (header.put_failure(memory, &cause), Err(cause)),
        }
    }

    /// The message as one part, and whether it could be read.
    pub(super) fn whole(&self, header: Header) -> Result<(Part, Result<()>)> {
        let mut memory = try_aligned(self.shape.bytes().max(TEXT_BYTES).saturating_add(HEADER))?;
        let (len, outcome) = self.pack(header, self.shape.chunks(), cast_slice_mut(&mut memory));
        Ok((Part { memory, len }, outcome))
    }
}

/// A message on its way. It must be stepped until it is over.
pub(super) struct Sending<'a> {
    ends: Ends<'a>,
    message: Outgoing<'a>,
    buffers: &'a mut Buffers,
    opening: Option<Sent>,
    chunks: [Option<Sent>; 2],
    /// How many chunks MPI has been given, and how many it has let go of.
    started: usize,
    finished: usize,
    has_more: bool,
    outcome: Result<()>,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(super) fn start(
        ends: Ends<'a>,
        message: Outgoing<'a>,
        buffers: &'a mut Buffers,
    ) -> Result<Self> {
        let (header, memory) = (message.header(ends.context), cast_slice_mut(&mut buffers.opening));
        let has_more = message.shape.bytes() > SHORT_BYTES;
        let (len, outcome) = if has_more {
            (Header { body: Body::Announcement, ..header }.put(memory, 0), Ok(()))
        } else {
            message.pack(header, message.shape.chunks(), memory)
        };
        let to = ends.members.peer(message.to).in_network;
        // SAFETY: all ranks' openings have this capacity, and ours is borrowed until we are over.
        let opening = Some(unsafe { ends.wire.send(&memory[..len], to, tag::OPENING) }?);
        let (chunks, started, finished) = ([None, None], 0, 0);
        Ok(Self { ends, message, buffers, opening, chunks, started, finished, has_more, outcome })
    }

    #[inline]
    pub(super) fn peer(&self) -> Peer {
        self.ends.members.peer(self.message.to)
    }

    /// Reads and sends at most one chunk, and says whether the message is over.
    #[inline]
    pub(super) fn step(&mut self) -> Result<bool> {
        let wire = self.ends.wire;
        let is_open = wire.is_sent(&mut self.opening)?;
        if self.finished < self.started && wire.is_sent(&mut self.chunks[self.finished % 2])? {
            self.finished += 1;
        }
        if self.has_more && self.started - self.finished < 2 {
            let (message, slot, to) = (&self.message, self.started % 2, self.peer().in_network);
            let chunk = message.shape.chunk(self.started).into_iter();
            let memory = cast_slice_mut(&mut self.buffers.chunks[slot]);
            let len;
            (len, self.outcome) = message.pack(message.header(self.ends.context), chunk, memory);
            // SAFETY: all ranks' chunks have this capacity, and this one rests until it is sent.
            self.chunks[slot] = Some(unsafe { wire.send(&memory[..len], to, tag::CHUNK) }?);
            self.started += 1;
            self.has_more = self.outcome.is_ok() && message.shape.chunk(self.started).is_some();
        }
        Ok(is_open && !self.has_more && self.finished == self.started)
    }

    #[inline]
    pub(super) fn end(self) -> Result<()> {
        self.outcome
    }
}
