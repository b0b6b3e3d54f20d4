//! The channel: a lasting, two-way link to one peer that owns its buffers. Every plan runs on it.

pub(crate) mod arena;
pub(crate) mod direct;
mod handshake;
pub(crate) mod line;
mod protocol;
mod shared;

use crate::agreement::{agree, call::Call};
use crate::communicator::Members;
use crate::error::{Error, Result};
use crate::wait::{Site, wait_for, wait_until};
use crate::{Communicator, sys};
pub use protocol::Flow;

/// Messages arrive in order, and buffers are aligned to 16 bytes.
/// Dropping an end never waits; waiting for a dropped end is `PeerLeft`.
#[derive(Debug)]
pub struct Channel {
    peer: usize,
    backend: Backend,
}

#[derive(Debug)]
enum Backend {
    Shared(shared::Shared),
    Line(line::Handle),
}

impl Channel {
    /// A channel for each `(peer, most bytes that we send at once)`. Collective, after an agreement.
    /// The peers are distinct, are not this rank, and list this rank too.
    pub fn connect(
        comm: &Communicator,
        site: Site,
        flow: Flow,
        peers: &[(usize, usize)],
    ) -> Result<Vec<Self>> {
        agree(comm, &Call::new(site), Self::open(comm.members(), site, flow, peers))
    }

    /// `connect`, with this rank's verdict alone.
    pub(crate) fn open(
        members: &Members,
        site: Site,
        flow: Flow,
        peers: &[(usize, usize)],
    ) -> Result<Vec<Self>> {
        let links = handshake::link(members, site, peers, Some(flow))?;
        let channel = |((backend, theirs), &(peer, ours))| {
            if let Backend::Line(handle) = &backend {
                handle.line.borrow_mut().allocate(ours, theirs)?;
            }
            Ok(Self { peer, backend })
        };
        links.into_iter().zip(peers).map(channel).collect()
    }

    /// The rank at the other end.
    #[inline]
    pub fn peer(&self) -> usize {
        self.peer
    }

    /// Whether messages go through shared memory rather than MPI.
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Shared(_))
    }

    /// If a buffer is free, has `fill` write it and say how much it used, and sends that.
    #[inline]
    pub fn try_send(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) -> Result<bool> {
        sys::check_alive()?;
        match &mut self.backend {
            Backend::Shared(shared) => {
                shared.try_send(fill).map_err(|_| Error::peer_left(self.peer))
            }
            Backend::Line(handle) => handle.line.borrow_mut().try_send(fill),
        }
    }

    /// If the next message has arrived, passes it to `read`.
    #[inline]
    pub fn try_receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        sys::check_alive()?;
        match &mut self.backend {
            Backend::Shared(shared) => {
                shared.try_receive(read).map_err(|_| Error::peer_left(self.peer))
            }
            Backend::Line(handle) => handle.line.borrow_mut().try_receive(read),
        }
    }

    /// Whether the next `try_receive` will succeed.
    #[inline]
    pub fn arrived(&mut self) -> Result<bool> {
        sys::check_alive()?;
        match &mut self.backend {
            Backend::Shared(shared) => shared.arrived().map_err(|_| Error::peer_left(self.peer)),
            Backend::Line(handle) => Ok(handle.line.borrow_mut().arrived()?.is_some()),
        }
    }

    /// Lets MPI deliver the next message before we ask for it.
    #[inline]
    pub fn expect(&mut self) -> Result<()> {
        match &mut self.backend {
            Backend::Shared(_) => Ok(()),
            Backend::Line(handle) => handle.line.borrow_mut().expect(),
        }
    }

    /// Whether the peer can get all that we have sent without another call of ours.
    #[inline]
    pub fn try_flush(&mut self) -> Result<bool> {
        match &mut self.backend {
            Backend::Shared(_) => Ok(true),
            Backend::Line(handle) => handle.line.borrow_mut().try_flush(),
        }
    }

    /// Waits for `try_send`.
    #[inline]
    pub fn send(&mut self, site: Site, fill: impl FnOnce(&mut [u8]) -> usize) -> Result<()> {
        let mut fill = Some(fill);
        wait_until(site, Some(self.peer), || self.try_send(|out| once(&mut fill)(out)))
    }

    /// Waits for `try_receive`.
    #[inline]
    pub fn receive<R>(&mut self, site: Site, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let mut read = Some(read);
        wait_for(site, Some(self.peer), || self.try_receive(|bytes| once(&mut read)(bytes)))
    }

    /// Waits for `try_flush`.
    #[inline]
    pub fn flush(&mut self, site: Site) -> Result<()> {
        wait_until(site, Some(self.peer), || self.try_flush())
    }
}

#[inline]
fn once<F>(function: &mut Option<F>) -> F {
    function.take().expect("the wait ends when the function has run")
}
