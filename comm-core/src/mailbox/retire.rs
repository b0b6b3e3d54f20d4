//! Giving a dropped communicator back to MPI.
//!
//! MPI gives a freed communicator's context to a later one, and with it any message that is still
//! to come; Open MPI may crash on it. So a communicator is freed only once all its ranks have dropped
//! it and every message on it has been received. They find that out when they next make one
//! together, since dropping never waits. One that holds a message is kept for good.

use std::rc::Rc;

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::Mailbox;
use super::registry::Registry;
use crate::error::Result;
use crate::progress::audit::Traffic;
use crate::sys::comm::Comm;
use crate::sys::p2p::Pattern;

/// Sums over a communicator's ranks.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Votes {
    dropped: u64,
    unreceived: u64,
    exposed: u64,
}

/// A communicator that its rank 0 has dropped.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    id: u64,
    size: u64,
}

impl Mailbox {
    /// The last handle has been dropped.
    pub(crate) fn retire(self: &Rc<Self>) {
        self.registry.dropped.borrow_mut().insert(self.id, Rc::clone(self));
    }

    /// This rank's votes, unless a send or a receive still runs.
    fn votes(&self) -> Result<Option<Votes>> {
        let mut operations = self.operations.borrow_mut();
        operations.reap(usize::MAX)?;
        let (unreceived, exposed) = (operations.ledger.balance(), self.is_exposed.get().into());
        Ok(operations.all.is_empty().then_some(Votes { dropped: 1, unreceived, exposed }))
    }

    fn holds_message(&self) -> Result<bool> {
        self.comm.holds(Pattern::ANY)
    }
}

impl Registry {
    /// Frees the dropped communicators whose ranks are all in `comm`.
    ///
    /// # Safety
    /// Every rank must make this call next on `comm`.
    pub(crate) unsafe fn free_dropped(&self, comm: &Comm) -> Result<()> {
        let mut proposed = Vec::new();
        let led = self
            .dropped
            .borrow()
            .values()
            .filter(|it| it.comm.rank == 0)
            .cloned()
            .collect::<Vec<_>>();
        for mailbox in led {
            // There may be one of these for each rank, so they stay out of the list.
            if mailbox.comm.size > 1 {
                proposed.push(Candidate { id: mailbox.id, size: mailbox.comm.size as u64 });
            } else if mailbox.votes()?.is_some() {
                self.close(mailbox.id, !mailbox.holds_message()?);
            }
        }
        // SAFETY: all ranks are here.
        let candidates = unsafe { comm.all_gather_list(&proposed) }?;
        if candidates.is_empty() {
            return Ok(());
        }
        let ours = |id| self.dropped.borrow().get(&id).cloned();
        let vote =
            |it: &Candidate| Ok(ours(it.id).map_or(Ok(None), |it| it.votes())?.unwrap_or_default());
        let mut votes: Vec<Votes> = candidates.iter().map(vote).collect::<Result<_>>()?;
        // SAFETY: all ranks have the same candidates.
        unsafe { comm.sum_in_place(cast_slice_mut(&mut votes)) }?;

        // Other code's messages are not counted. They have come by now, if the ranks' own have.
        let mut exposed = Vec::new();
        for (Candidate { id, size }, votes) in candidates.into_iter().zip(votes) {
            match votes {
                Votes { dropped, .. } if dropped < size => {}
                Votes { exposed: 0, unreceived, .. } => self.close(id, unreceived == 0),
                _ => exposed.push(id),
            }
        }
        if !exposed.is_empty() {
            let holds = |&id: &u64| ours(id).map_or(Ok(0), |it| it.holds_message().map(u64::from));
            let mut held: Vec<u64> = exposed.iter().map(holds).collect::<Result<_>>()?;
            // SAFETY: all ranks have the same list.
            unsafe { comm.sum_in_place(&mut held) }?;
            exposed.into_iter().zip(held).for_each(|(id, held)| self.close(id, held == 0));
        }
        // The list of active mailboxes may hold the last reference to one.
        self.advance()
    }

    /// Frees a dropped communicator, or keeps it for good.
    fn close(&self, id: u64, is_empty: bool) {
        if self.dropped.borrow_mut().remove(&id).is_some() && is_empty {
            self.all.borrow_mut().remove(&id);
        }
    }
}
