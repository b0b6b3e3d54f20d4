//! A channel's back end between nodes: a pair of private tags, and buffers that outlive the handle.
//!
//! An end hangs up by sending an empty message, so every other message has at least one byte. It
//! then discards what arrives until the peer hangs up too, and only then is its tag used again.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use crate::element::no_memory;
use crate::error::{Error, ErrorKind, Result, error};
use crate::fabric::tag;
use crate::runtime::or_abort;
use crate::sys::comm::Comm;
use crate::sys::p2p::Request;
use crate::sys::{self, datatype::Datatype};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
struct Aligned([u8; 16]);

/// A buffer, and the request that has it. It is never dropped or resized with a request in flight.
#[derive(Debug, Default)]
struct Slot {
    buffer: Vec<Aligned>,
    request: Option<Request>,
}

impl Slot {
    /// Room for `capacity` bytes, and the one that keeps a message from being empty.
    fn new(capacity: usize) -> Result<Self> {
        let buffer = bytemuck::allocation::try_zeroed_vec(capacity / size_of::<Aligned>() + 1);
        Ok(Self { buffer: buffer.map_err(|()| no_memory(capacity, 1))?, request: None })
    }

    #[inline]
    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.buffer)
    }

    #[inline]
    fn is_done(&mut self) -> Result<bool> {
        self.request.as_mut().map_or(Ok(true), Request::test)
    }
}

/// Who is at the other end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    /// In the user's communicator, for messages.
    pub(super) rank: usize,
    pub(super) fabric_rank: usize,
    /// The tags that we send with, and receive with.
    pub(super) their_tag: u32,
    pub(super) our_tag: u32,
}

#[derive(Debug)]
pub(super) struct Line {
    comm: Rc<Comm>,
    to: Address,
    capacity: usize,
    outgoing: [Slot; 2],
    incoming: Slot,
    hang_up: Option<Request>,
    peer_hung_up: bool,
}

impl Line {
    /// `theirs` must be the capacity that the peer gives its own end.
    pub(super) fn allocate(&mut self, ours: usize, theirs: usize) -> Result<()> {
        (self.outgoing, self.incoming) = ([Slot::new(ours)?, Slot::new(ours)?], Slot::new(theirs)?);
        self.capacity = ours;
        Ok(())
    }

    pub(super) fn try_send(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) -> Result<bool> {
        for slot in &mut self.outgoing {
            if slot.is_done()? {
                let len = fill(&mut slot.bytes()[..self.capacity]);
                assert!(len <= self.capacity);
                let (bytes, to) = (&slot.bytes()[..=len], self.to);
                // SAFETY: the slot leaves its buffer alone until the request is done.
                let sent = unsafe { self.comm.send(bytes, None, to.fabric_rank, to.their_tag) };
                slot.request = Some(sent?);
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    pub(super) fn try_flush(&mut self) -> Result<bool> {
        Ok(self.outgoing[0].is_done()? && self.outgoing[1].is_done()?)
    }

    #[inline]
    pub(super) fn expect(&mut self) -> Result<()> {
        if self.incoming.request.is_none() && !self.peer_hung_up {
            let (bytes, from) = (self.incoming.bytes(), self.to);
            // SAFETY: the slot leaves its buffer alone until the request is done. Only the peer's
            // end sends with this tag, and the buffer was sized from its capacity.
            let posted = unsafe { self.comm.receive(bytes, None, from.fabric_rank, from.our_tag) };
            self.incoming.request = Some(posted?);
        }
        Ok(())
    }

    /// The length of the next message, if it is there.
    pub(super) fn arrived(&mut self) -> Result<Option<usize>> {
        self.expect()?;
        let len = self.landed()?;
        self.check_open().map(|()| len)
    }

    pub(super) fn try_receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        let Some(len) = self.arrived()? else { return Ok(None) };
        let value = read(&self.incoming.bytes()[..len]);
        self.incoming.request = None;
        Ok(Some(value))
    }

    /// The length of the message in the incoming slot, once it is all there.
    fn landed(&mut self) -> Result<Option<usize>> {
        let Some(request) = &mut self.incoming.request else { return Ok(None) };
        if !request.test()? {
            return Ok(None);
        }
        let len = request.bytes(None)?.checked_sub(1);
        self.peer_hung_up |= len.is_none();
        Ok(len)
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.peer_hung_up { Err(Error::peer_left(self.to.rank)) } else { Ok(()) }
    }

    /// Starts to send part of an array, past the buffers.
    ///
    /// # Safety
    /// As for `Comm::send`. The layout must not be empty.
    pub(super) unsafe fn send_from(&self, array: *const [u8], part: &Datatype) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.comm.send(array, Some(part), self.to.fabric_rank, self.to.their_tag) }
    }

    /// Starts to receive into part of an array, past the buffers. `received` must follow.
    ///
    /// # Safety
    /// As for `Comm::receive`.
    pub(super) unsafe fn receive_into(&self, array: *mut [u8], part: &Datatype) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.comm.receive(array, Some(part), self.to.fabric_rank, self.to.our_tag) }
    }

    pub(super) fn received(&mut self, bytes: usize) {
        self.peer_hung_up |= bytes == 0;
    }

    /// Discards what has arrived. True once both ends have hung up and MPI has no buffer of ours.
    fn drain(&mut self) -> Result<bool> {
        while !self.peer_hung_up {
            if self.incoming.request.is_none() {
                let (from, tag) = (self.to.fabric_rank, self.to.our_tag);
                let Some(next) = self.comm.probe(Some(from), Some(tag))? else { return Ok(false) };
                if next.bytes >= self.incoming.bytes().len() {
                    self.incoming = Slot::new(next.bytes)?;
                }
                self.expect()?;
            }
            if self.landed()?.is_none() && !self.peer_hung_up {
                return Ok(false);
            }
            self.incoming.request = None;
        }
        Ok(self.try_flush()? && self.hang_up.as_mut().map_or(Ok(true), Request::test)?)
    }
}

/// Owns a fabric's lines, so that neither dropping nor forgetting a handle frees a buffer in use.
#[derive(Debug)]
pub(crate) struct Switchboard {
    comm: Rc<Comm>,
    unused_tags: RefCell<std::ops::RangeInclusive<u32>>,
    returned_tags: RefCell<Vec<u32>>,
    open: RefCell<BTreeMap<u32, Rc<RefCell<Line>>>>,
    closing: RefCell<VecDeque<Rc<RefCell<Line>>>>,
}

impl Switchboard {
    pub(crate) fn new(comm: Rc<Comm>) -> Result<Self> {
        Ok(Self {
            comm,
            unused_tags: RefCell::new(tag::FIRST_LINE..=sys::tag_limit()?),
            returned_tags: RefCell::default(),
            open: RefCell::default(),
            closing: RefCell::default(),
        })
    }

    pub(super) fn take_tag(&self) -> Option<u32> {
        self.returned_tags.borrow_mut().pop().or_else(|| self.unused_tags.borrow_mut().next())
    }

    pub(super) fn return_tag(&self, tag: u32) {
        self.returned_tags.borrow_mut().push(tag);
    }

    pub(super) fn out_of_tags(&self, peer: usize) -> Error {
        let limit = *self.unused_tags.borrow().end();
        let message =
            format!("this rank or rank {peer} has used all {limit} tags; drop some plans");
        error(ErrorKind::Limit, message)
    }

    /// A line with no buffers yet. The peer must open its end too.
    pub(super) fn open(self: &Rc<Self>, to: Address) -> Handle {
        let line = Rc::new(RefCell::new(Line {
            comm: Rc::clone(&self.comm),
            to,
            capacity: 0,
            outgoing: Default::default(),
            incoming: Slot::default(),
            hang_up: None,
            peer_hung_up: false,
        }));
        self.open.borrow_mut().insert(to.our_tag, Rc::clone(&line));
        Handle { line, switchboard: Rc::clone(self) }
    }

    fn hang_up(&self, line: Rc<RefCell<Line>>) {
        let to = line.borrow().to;
        // SAFETY: an empty message has no buffer.
        let sent = unsafe { self.comm.send(&[][..], None, to.fabric_rank, to.their_tag) };
        line.borrow_mut().hang_up = Some(or_abort(sent));
        self.closing.borrow_mut().push_back(line);
    }

    pub(crate) fn hang_up_all(&self) {
        self.open.take().into_values().for_each(|line| self.hang_up(line));
    }

    /// Looks at a few closing lines, so that many of them do not slow down a wait.
    pub(crate) fn reap_some(&self) -> Result<()> {
        self.reap(4)
    }

    pub(super) fn reap(&self, at_most: usize) -> Result<()> {
        let mut closing = self.closing.borrow_mut();
        for _ in 0..at_most.min(closing.len()) {
            if closing[0].borrow_mut().drain()? {
                self.return_tag(closing[0].borrow().to.our_tag);
                closing.pop_front();
            } else {
                closing.rotate_left(1);
            }
        }
        Ok(())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.closing.borrow().is_empty()
    }
}

/// A plan's hold on a line. Dropping it hangs up.
#[derive(Debug)]
pub(super) struct Handle {
    pub(super) line: Rc<RefCell<Line>>,
    switchboard: Rc<Switchboard>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let line = self.switchboard.open.borrow_mut().remove(&self.line.borrow().to.our_tag);
        if let Some(line) = line.filter(|_| sys::check_alive().is_ok()) {
            self.switchboard.hang_up(line);
        }
    }
}
