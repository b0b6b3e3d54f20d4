//! Receives that no message has matched yet, and requests that were dropped in flight.
//!
//! A receive reaches MPI only once a probe has given the message's length, since Open MPI overruns
//! a buffer that is too short. So the matching order is ours to keep: a message goes to the earliest
//! receive that selects it.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use crate::Communicator;
use crate::error::Result;
use crate::runtime::or_abort;
use crate::sys::p2p::{Arrival, Request};
use crate::wait::{Site, wait_until};

/// The messages that a receive selects, where `None` means any.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    pub(super) comm: Communicator,
    pub(super) source: Option<usize>,
    pub(super) tag: Option<u32>,
}

impl Pattern {
    fn probe(&self) -> Result<Option<Arrival>> {
        self.comm.sys().probe(self.source, self.tag)
    }

    fn selects(&self, comm: &Communicator, message: Arrival) -> bool {
        self.comm.is(comm)
            && self.source.is_none_or(|source| source == message.source)
            && self.tag.is_none_or(|tag| tag == message.tag)
    }
}

pub(super) trait Receiver {
    /// Starts to receive the message that was just probed, or takes note of the probe's failure.
    fn accept(&self, comm: &Communicator, message: Result<Arrival>);
}

/// A request and the buffer that it uses.
pub(super) struct Orphan {
    pub(super) request: Request,
    pub(super) buffer: Box<dyn Any>,
    pub(super) receiving: bool,
}

#[derive(Default)]
pub(crate) struct Backlog {
    unmatched: RefCell<Vec<(Pattern, Rc<dyn Receiver>)>>,
    orphans: RefCell<Vec<Orphan>>,
}

impl Backlog {
    pub(super) fn post(&self, pattern: Pattern, receiver: Rc<dyn Receiver>) {
        self.unmatched.borrow_mut().push((pattern, receiver));
    }

    pub(super) fn cancel(&self, receiver: &dyn Receiver) {
        self.unmatched.borrow_mut().retain(|(_, it)| !std::ptr::addr_eq(&**it, receiver));
    }

    pub(super) fn adopt(&self, orphan: Orphan) {
        self.reap();
        self.orphans.borrow_mut().push(orphan);
    }

    fn reap(&self) {
        self.orphans.borrow_mut().retain_mut(|orphan| !or_abort(orphan.request.test()));
    }

    pub(crate) fn advance(&self) {
        self.reap();
        let mut unmatched = self.unmatched.borrow_mut();
        let mut index = 0;
        while let Some((pattern, _)) = unmatched.get(index) {
            let Some(message) = pattern.probe().transpose() else {
                index += 1;
                continue;
            };
            // The message may have come after an earlier receive was probed for.
            let claims = |(earlier, _): &(Pattern, _)| {
                message.as_ref().is_ok_and(|&message| earlier.selects(&pattern.comm, message))
            };
            if let Some(earlier) = unmatched[..index].iter().position(claims) {
                index = earlier;
            } else {
                let (pattern, receiver) = unmatched.remove(index);
                receiver.accept(&pattern.comm, message);
            }
        }
    }

    /// The next message for a receive that comes after all the pending ones.
    pub(super) fn probe(&self, pattern: &Pattern) -> Result<Option<Arrival>> {
        loop {
            self.advance();
            let Some(message) = pattern.probe()? else { return Ok(None) };
            if !self.unmatched.borrow().iter().any(|(it, _)| it.selects(&pattern.comm, message)) {
                return Ok(Some(message));
            }
        }
    }

    pub(crate) fn cancel_receives(&self) {
        self.unmatched.take();
    }

    /// Waits for the receives that were dropped after their message had begun to come.
    pub(crate) fn finish_receives(&self) -> Result<()> {
        wait_until(Site::here("the end of MPI"), None, || {
            self.reap();
            Ok(!self.orphans.borrow().iter().any(|orphan| orphan.receiving))
        })
    }

    /// Once every rank is past `finish_receives`: a send that is still pending has no receiver.
    pub(crate) fn abandon_sends(&self) -> Result<()> {
        for Orphan { mut request, buffer, .. } in self.orphans.take() {
            if !request.test()? {
                request.detach();
                std::mem::forget(buffer);
            }
        }
        Ok(())
    }
}
