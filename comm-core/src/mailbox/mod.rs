//! The user's messages on one communicator: MPI's handle, the operations in flight, and their books.

mod blocking;
mod ledger;
mod operations;
mod queue;
pub(crate) mod registry;
mod retire;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::channel::members::Members;
use crate::error::Result;
use crate::progress::audit::{Account, Intake, Next};
use crate::progress::engine;
use crate::progress::site::{Awaiting, Peer};
use crate::sys::comm::Comm;
use crate::sys::exit::or_abort;
use crate::sys::p2p::{Arrival, Pattern};
use blocking::Blocked;
pub(crate) use operations::{Ended, Room};
use operations::{Operations, Stage};
use registry::Registry;

#[derive(Debug)]
pub(crate) struct Mailbox {
    /// Carries the user's messages and MPI's own collectives.
    pub(crate) comm: Comm,
    pub(crate) members: Rc<Members>,
    pub(crate) registry: Rc<Registry>,
    /// The same on all its ranks, and on no other communicator.
    pub(crate) id: u64,
    operations: RefCell<Operations>,
    /// What a blocking call waits for.
    blocked: Cell<Option<Blocked>>,
    /// Whether the registry advances it.
    is_active: Cell<bool>,
    /// Whether other code has the handle, and may send and receive uncounted.
    pub(crate) is_exposed: Cell<bool>,
}

impl Mailbox {
    /// Whom a wait for a message to or from `pattern` is for, and what it is for.
    #[inline]
    pub(crate) fn awaiting(&self, pattern: Pattern) -> (Option<Peer>, Awaiting) {
        (pattern.source.map(|rank| self.members.peer(rank)), Awaiting::Message(pattern.tag))
    }

    /// Starts a send, and returns the operation's key.
    ///
    /// # Safety
    /// `bytes` must stay readable and unchanged until `poll` says so, or go to `abandon`.
    #[inline]
    pub(crate) unsafe fn start_send(&self, bytes: &[u8], to: usize, tag: u32) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.operations.borrow_mut().send(&self.comm, bytes, to, tag) }
    }

    /// Starts a receive, and returns the operation's key.
    ///
    /// # Safety
    /// Bounded room must be left to MPI until `poll` says so, or go to `abandon`.
    #[inline]
    pub(crate) unsafe fn start_receive(
        self: &Rc<Self>,
        pattern: Pattern,
        room: Room,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        let key = unsafe { self.operations.borrow_mut().receive(&self.comm, pattern, room) };
        self.activate();
        key
    }

    /// Whether an operation is over.
    #[inline]
    pub(crate) fn poll(&self, key: usize) -> bool {
        self.operations.borrow_mut().poll(&self.comm, key)
    }

    /// Whether an operation is over, with no look for a message that `advance_all` would find.
    #[inline]
    pub(crate) fn test(&self, key: usize) -> bool {
        self.operations.borrow_mut().test(key)
    }

    /// Removes an operation that is over, and gives its end and what was allocated for it.
    #[inline]
    pub(crate) fn take(&self, key: usize) -> (Result<Ended>, Option<Box<dyn Any>>) {
        self.operations.borrow_mut().take(key)
    }

    /// Cancels a receive, and lets a send go on. `buffer` is kept for as long as MPI needs it.
    pub(crate) fn abandon(self: &Rc<Self>, key: usize, buffer: Box<dyn Any>) {
        // With no engine MPI has ended, and no longer uses the buffer.
        if engine::current().is_some() {
            or_abort(self.operations.borrow_mut().abandon(&self.comm, key, buffer));
            self.activate();
        }
    }

    /// The next message for a receive that comes after all the pending ones.
    #[inline]
    pub(crate) fn probe(&self, pattern: Pattern) -> Result<Option<Arrival>> {
        self.operations.borrow_mut().probe(&self.comm, pattern)
    }

    #[inline]
    fn activate(self: &Rc<Self>) {
        if self.operations.borrow().need_progress() && !self.is_active.replace(true) {
            self.registry.activate(Rc::clone(self));
        }
    }

    fn accounts(&self, record: &mut dyn FnMut(usize, Account)) {
        let operations = self.operations.borrow();
        let running = operations.all.iter().filter_map(|(_, operation)| match operation.stage {
            Stage::Sending(_, to, number) => Some((to, number)),
            _ => None,
        });
        let blocked = match self.blocked.get() {
            Some(Blocked::Sending(to, number)) => Some((to, number)),
            _ => None,
        };
        let mut oldest = FxHashMap::default();
        for (to, number) in running.chain(blocked) {
            oldest.entry(to).and_modify(|it: &mut u64| *it = number.min(*it)).or_insert(number);
        }
        for (to, tag, counts) in operations.ledger.iter().filter(|it| it.2.sent > 0) {
            let (context, sent) = (self.id, counts.sent);
            let finished = oldest.get(&Pattern::exactly(to, tag)).copied().unwrap_or(sent);
            record(
                self.members.peer(to).in_network,
                Account { context, tag: tag.into(), sent, finished },
            );
        }
    }

    fn intake(&self, from: usize, account: &Account) -> Result<Intake> {
        let (operations, source, tag) =
            (self.operations.borrow(), self.members.rank_of(from), account.tag as u32);
        let (received, pattern) =
            (operations.ledger.of(source, tag).received, Pattern::exactly(source, tag));
        let is_selected = || {
            let posted =
                |stage: &Stage| matches!(stage, Stage::Receiving(_, it) if it.overlaps(pattern));
            matches!(self.blocked.get(), Some(Blocked::Receiving(it)) if it.overlaps(pattern))
                || operations.queue.contests(pattern)
                || operations.all.iter().any(|(_, operation)| posted(&operation.stage))
        };
        let next = if received >= account.sent {
            Next::Unseen
        } else if is_selected() {
            Next::Selected
        } else if self.comm.holds(pattern)? {
            Next::Stuck
        } else {
            Next::Unseen
        };
        Ok(Intake { received, next })
    }
}
