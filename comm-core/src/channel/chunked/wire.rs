//! The MPI messages that carry chunked ones, and their books for the proof of a deadlock.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::channel::tag;
use crate::error::Result;
use crate::progress::audit::{Account, CHUNKED, Intake, Next, Standing, Traffic, note_event};
use crate::sys::comm::Comm;
use crate::sys::p2p::{Arrival, Pattern, Request};

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    sent: u64,
    finished: u64,
    received: u64,
}

/// Its ranks are the network's.
#[derive(Debug)]
pub(crate) struct Wire {
    comm: Rc<Comm>,
    /// By peer and tag.
    counts: RefCell<FxHashMap<(usize, u32), Counts>>,
    /// The sends in flight with their peers and tags, oldest first, and how many came before them.
    sends: RefCell<VecDeque<(Request, usize, u32)>>,
    finished: Cell<u64>,
    /// The one receive that is posted, and then its message.
    posted: RefCell<Option<(Request, Pattern)>>,
    arrived: RefCell<Option<Arrival>>,
}

/// The number of a send.
#[derive(Debug)]
pub(super) struct Sent(u64);

impl Wire {
    pub(super) fn new(comm: Rc<Comm>) -> Self {
        let (counts, sends, finished, posted, arrived) = Default::default();
        Self { comm, counts, sends, finished, posted, arrived }
    }

    /// The counts, to enter an event in.
    #[inline]
    fn event(&self, peer: usize, tag: u32) -> RefMut<'_, Counts> {
        note_event();
        RefMut::map(self.counts.borrow_mut(), |all| all.entry((peer, tag)).or_default())
    }

    /// # Safety
    /// `bytes` must stay unchanged until `is_sent` says so, and fit what `receive` is given for `tag`.
    #[inline]
    pub(super) unsafe fn send(&self, bytes: &[u8], to: usize, tag: u32) -> Result<Sent> {
        // SAFETY: the caller's promise.
        let request = unsafe {
            if tag == tag::CHUNK {
                self.comm.send_synchronously(bytes, to, tag)
            } else {
                self.comm.send(bytes, None, to, tag)
            }
        }?;
        self.event(to, tag).sent += 1;
        let mut sends = self.sends.borrow_mut();
        sends.push_back((request, to, tag));
        Ok(Sent(self.finished.get() + sends.len() as u64))
    }

    /// Whether no send is in flight in `slot`.
    #[inline]
    pub(super) fn is_sent(&self, slot: &mut Option<Sent>) -> Result<bool> {
        if slot.is_some() {
            self.test_sends()?;
            slot.take_if(|sent| sent.0 <= self.finished.get());
        }
        Ok(slot.is_none())
    }

    #[inline]
    fn test_sends(&self) -> Result<()> {
        let mut sends = self.sends.borrow_mut();
        while let Some((request, to, tag)) = sends.front_mut()
            && request.test()?
        {
            self.event(*to, *tag).finished += 1;
            self.finished.set(self.finished.get() + 1);
            sends.pop_front();
        }
        Ok(())
    }

    /// # Safety
    /// `memory` must be left to MPI until `arrival` has the message, and hold any with this tag. No
    /// other receive may be posted until then.
    #[inline]
    pub(super) unsafe fn receive(
        &self,
        memory: &mut [u8],
        from: Option<usize>,
        tag: u32,
    ) -> Result<()> {
        let pattern = Pattern { source: from, tag: Some(tag) };
        // SAFETY: the caller's promise.
        let request = unsafe { self.comm.receive(memory, None, pattern) }?;
        self.posted.replace(Some((request, pattern)));
        Ok(())
    }

    /// The message of the receive, once it has come.
    #[inline]
    pub(super) fn arrival(&self) -> Result<Option<Arrival>> {
        self.test_receive().map(|()| self.arrived.take())
    }

    #[inline]
    fn test_receive(&self) -> Result<()> {
        let mut posted = self.posted.borrow_mut();
        if let Some((request, _)) = &mut *posted
            && request.test()?
        {
            let arrival = request.arrival()?;
            self.arrived.replace(arrival.inspect(|it| self.event(it.source, it.tag).received += 1));
            *posted = None;
        }
        Ok(())
    }
}

/// All calls block and test their own requests, but a device's copy may wait in another call meanwhile.
impl Traffic for Wire {
    fn advance(&self) -> Result<()> {
        Ok(())
    }

    fn refresh(&self) -> Result<Standing> {
        self.test_sends().and_then(|()| self.test_receive()).map(|()| Standing::default())
    }

    fn accounts(&self, record: &mut dyn FnMut(usize, Account)) {
        for (&(to, tag), &Counts { sent, finished, .. }) in self.counts.borrow().iter() {
            record(to, Account { context: CHUNKED, tag: tag.into(), sent, finished });
        }
    }

    fn intake(&self, from: usize, account: &Account) -> Result<Option<Intake>> {
        if account.context != CHUNKED {
            return Ok(None);
        }
        let tag = account.tag as u32;
        let received = self.counts.borrow().get(&(from, tag)).map_or(0, |it| it.received);
        let pattern = Pattern::exactly(from, tag);
        // While a chunk is on its way, a probe would find the one after it.
        let next = if self.posted.borrow().as_ref().is_some_and(|it| it.1.overlaps(pattern)) {
            Next::Selected
        } else if self.comm.holds(pattern)? {
            Next::Stuck
        } else {
            Next::Unseen
        };
        Ok(Some(Intake { received, next }))
    }
}
