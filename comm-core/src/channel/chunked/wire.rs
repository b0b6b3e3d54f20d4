//! The MPI messages that carry chunked ones, and their books for the proof of a deadlock.

use std::cell::{RefCell, RefMut};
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
}

/// A send in flight.
#[derive(Debug)]
pub(super) struct Sent {
    request: Request,
    to: usize,
    tag: u32,
}

impl Wire {
    pub(super) fn new(comm: Rc<Comm>) -> Self {
        Self { comm, counts: RefCell::default() }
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
        Ok(Sent { request, to, tag })
    }

    /// Whether no send is in flight in `slot`. Those of one tag must be asked about in order.
    #[inline]
    pub(super) fn is_sent(&self, slot: &mut Option<Sent>) -> Result<bool> {
        if let Some(Sent { request, to, tag }) = slot
            && request.test()?
        {
            self.event(*to, *tag).finished += 1;
            *slot = None;
        }
        Ok(slot.is_none())
    }

    /// # Safety
    /// `memory` must be left to MPI until `arrival` has the message, and hold any with this tag.
    #[inline]
    pub(super) unsafe fn receive(
        &self,
        memory: &mut [u8],
        from: Option<usize>,
        tag: u32,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.comm.receive(memory, None, Pattern { source: from, tag: Some(tag) }) }
    }

    /// The message of a receive, once it has come. Ask no more after that.
    #[inline]
    pub(super) fn arrival(&self, request: &mut Request) -> Result<Option<Arrival>> {
        let arrival = if request.test()? { request.arrival()? } else { None };
        Ok(arrival.inspect(|it| self.event(it.source, it.tag).received += 1))
    }
}

/// All calls block, and test their own requests.
impl Traffic for Wire {
    fn advance(&self) -> Result<()> {
        Ok(())
    }

    fn refresh(&self) -> Result<Standing> {
        Ok(Standing::default())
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
        // A rank that waits has posted its receive, so what a probe finds is not selected.
        let is_stuck = self.comm.holds(Pattern::exactly(from, tag))?;
        Ok(Some(Intake { received, next: if is_stuck { Next::Stuck } else { Next::Unseen } }))
    }
}
