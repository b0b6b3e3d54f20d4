//! Messages that their ends read and write a chunk at a time, such as those of a device's memory.
//!
//! Two ranks cannot make a communicator by themselves, so these travel on the network's, and are
//! matched here. A message starts with an *opening*, which names its communicator and tag and holds
//! all of a short one. The chunks of a long one follow as synchronous sends: their sender cannot go
//! on to another message before the receiver has chosen this one, so one tag serves them all.

mod header;
mod incoming;
mod outgoing;
mod wire;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::members::Members;
use crate::error::{ErrorKind, Result, error};
use crate::memory::{AlignedBytes, try_aligned};
use crate::progress::audit::events;
use crate::progress::site::{Awaiting, Site};
use crate::progress::wait::Waiter;
use crate::sys;
use crate::sys::comm::Comm;
use crate::sys::exit::{abort_on_panic, or_abort};
pub use header::{CHUNK_BYTES, Shape};
use header::{HEADER, SHORT_BYTES};
use incoming::{Early, Receiving};
pub(crate) use incoming::{Incoming, Received};
pub(crate) use outgoing::Outgoing;
use outgoing::Sending;
use wire::Wire;

/// A network's chunked messages.
#[derive(Debug)]
pub(crate) struct Chunked {
    pub(super) wire: Rc<Wire>,
    /// Made by the first call, and borrowed for the length of each.
    state: RefCell<Option<State>>,
}

#[derive(Debug)]
struct State {
    outgoing: Buffers,
    incoming: Buffers,
    /// The openings that came before their receive, in order.
    early: VecDeque<Early>,
}

/// The memory of one direction. MPI has one chunk while the caller has the other.
#[derive(Debug)]
struct Buffers {
    opening: Vec<AlignedBytes>,
    chunks: [Vec<AlignedBytes>; 2],
}

impl Buffers {
    fn new() -> Result<Self> {
        let chunk = || try_aligned(HEADER + CHUNK_BYTES);
        Ok(Self { opening: try_aligned(HEADER + SHORT_BYTES)?, chunks: [chunk()?, chunk()?] })
    }
}

impl Chunked {
    pub(super) fn new(comm: Rc<Comm>) -> Self {
        Self { wire: Rc::new(Wire::new(comm)), state: RefCell::new(None) }
    }

    /// Sends one message while it receives another, on the communicator that `context` identifies.
    pub(crate) fn exchange(
        &self,
        (members, context): (&Members, u64),
        site: Site,
        outgoing: Option<Outgoing<'_>>,
        incoming: Option<Incoming<'_>>,
    ) -> Result<Option<Received>> {
        sys::check_alive()?;
        let mut state = self.state.try_borrow_mut().map_err(|_| {
            error(ErrorKind::InvalidArgument, "a device's copy cannot send or receive on a device")
        })?;
        let state = match &mut *state {
            Some(state) => state,
            none => {
                let (outgoing, incoming) = (Buffers::new()?, Buffers::new()?);
                none.insert(State { outgoing, incoming, early: VecDeque::new() })
            }
        };
        let ends = Ends { wire: &self.wire, members, context };
        // From here on MPI holds our buffers, so nothing returns or unwinds before both halves end.
        abort_on_panic(|| match (outgoing, incoming) {
            (Some(outgoing), incoming) if outgoing.to == members.rank => {
                state.exchange_with_self(ends, site, &outgoing, incoming)
            }
            (outgoing, incoming) => state.exchange(ends, site, outgoing, incoming),
        })
    }
}

/// Where a call's messages travel.
#[derive(Clone, Copy)]
struct Ends<'a> {
    wire: &'a Wire,
    members: &'a Members,
    context: u64,
}

impl State {
    fn exchange(
        &mut self,
        ends: Ends<'_>,
        site: Site,
        outgoing: Option<Outgoing<'_>>,
        incoming: Option<Incoming<'_>>,
    ) -> Result<Option<Received>> {
        let mut sending = outgoing.map(|it| or_abort(Sending::start(ends, it, &mut self.outgoing)));
        let mut receiving = incoming
            .map(|it| or_abort(Receiving::start(ends, it, &mut self.incoming, &mut self.early)));
        let mut waiter = Waiter::new(site, Awaiting::Message(None));
        loop {
            let before = events();
            let receiver =
                receiving.as_mut().and_then(|it| (!or_abort(it.step())).then(|| it.peer()));
            let sender = sending.as_mut().and_then(|it| (!or_abort(it.step())).then(|| it.peer()));
            let Some(peer) = receiver.or(sender.map(Some)) else { break };
            if events() == before { waiter.pause(peer) } else { waiter.restart() }
        }
        sending.map_or(Ok(()), Sending::end).and(receiving.map(Receiving::end).transpose())
    }

    /// No later receive could start while we waited, so the message is kept whole, unless it is the
    /// one that this call receives.
    fn exchange_with_self(
        &mut self,
        ends: Ends<'_>,
        site: Site,
        outgoing: &Outgoing<'_>,
        incoming: Option<Incoming<'_>>,
    ) -> Result<Option<Received>> {
        let (rank, header) = (outgoing.to, outgoing.header(ends.context));
        let from = ends.members.peer(rank).in_network;
        match incoming {
            Some(incoming)
                if incoming.selects(ends, from, &header)
                    && incoming.first_of(ends, &self.early).is_none() =>
            {
                let received = incoming.admit(rank, &header)?;
                let memory = bytemuck::cast_slice_mut(&mut self.outgoing.chunks[0]);
                for (start, bytes) in outgoing.shape.chunks() {
                    (outgoing.read)(start, &mut memory[..bytes])?;
                    (incoming.write)(start, &memory[..bytes])?;
                }
                Ok(Some(received))
            }
            incoming => {
                let (message, sent) = outgoing.whole(header)?;
                self.early.push_back(Early { from, message });
                sent.and(self.exchange(ends, site, None, incoming))
            }
        }
    }
}
