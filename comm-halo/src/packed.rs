//! The packed transport: one message per peer and round, over persistent channels.
//!
//! Peers send each other one message in every round, an empty one if cells flow only one way. That
//! hands the buffer back, so sending never waits for room, and shows a peer in the wrong kind of round.

use comm_core::internal::{Channel, Flow, Site, Waiter, error, progress};
use comm_core::{Communicator, Error, ErrorKind, Result};

use crate::message;
use crate::schedule::{Link, Part};

/// Which way cells travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From owners to ghosts.
    Forward,
    /// From ghosts to owners.
    Reverse,
}

/// A [`Link`] with the lengths of its messages.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) peer: usize,
    pub(crate) link: Link,
    owned_bytes: usize,
    ghost_bytes: usize,
}

impl Route {
    pub(crate) fn new(peer: usize, link: Link, sizes: &[usize]) -> Result<Self> {
        let bytes = |part: &Part| {
            let fits = |&bytes: &usize| bytes < isize::MAX as usize;
            message::length(part.cells, sizes).filter(fits).ok_or_else(|| {
                let cells = part.cells;
                let text =
                    format!("a halo message of {cells} cells of {sizes:?} bytes is too long");
                error(ErrorKind::Limit, text)
            })
        };
        Ok(Self { peer, owned_bytes: bytes(&link.owned)?, ghost_bytes: bytes(&link.ghosts)?, link })
    }

    /// The cells that leave, and their message's length. A forward message's length is a multiple of
    /// the alignment and a reverse one's is one more, which tells them apart at no cost.
    #[inline]
    pub(crate) fn outgoing(&self, direction: Direction) -> (&Part, usize) {
        match direction {
            Direction::Forward => (&self.link.owned, self.owned_bytes),
            Direction::Reverse => (&self.link.ghosts, self.ghost_bytes + 1),
        }
    }

    /// The peer's [`outgoing`](Self::outgoing), seen from here.
    #[inline]
    fn incoming(&self, direction: Direction) -> (&Part, usize) {
        match direction {
            Direction::Forward => (&self.link.ghosts, self.ghost_bytes),
            Direction::Reverse => (&self.link.owned, self.owned_bytes + 1),
        }
    }
}

#[derive(Debug)]
struct Peer {
    route: Route,
    channel: Channel,
    /// Whether its message of the current round is still to be taken.
    awaited: bool,
}

/// A plan's channels and the state of its round.
#[derive(Debug)]
pub(crate) struct Packed {
    rank: usize,
    peers: Vec<Peer>,
    in_flight: bool,
}

impl Packed {
    pub(crate) fn connect(comm: &Communicator, site: Site, routes: Vec<Route>) -> Result<Self> {
        // The same at both ends, so that they can swap buffers.
        let capacity = |route: &Route| (route.peer, route.owned_bytes.max(route.ghost_bytes) + 1);
        let capacities: Vec<_> = routes.iter().map(capacity).collect();
        let channels = Channel::connect(comm, site, Flow::Paired, &capacities)?;
        let peer = |(route, channel)| Peer { route, channel, awaited: false };
        let peers = routes.into_iter().zip(channels).map(peer).collect();
        Ok(Self { rank: comm.rank(), peers, in_flight: false })
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.peers.iter().map(|peer| &peer.route)
    }

    /// Completes a round that was started and never finished, and discards what it brings.
    #[inline]
    pub(crate) fn settle(&mut self, site: Site) -> Result<()> {
        if self.in_flight { self.wait(site, false, |_, _| {}) } else { Ok(()) }
    }

    /// Begins a round: `pack` writes each peer's message.
    pub(crate) fn send(
        &mut self,
        site: Site,
        direction: Direction,
        mut pack: impl FnMut(&Part, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.settle(site)?;
        self.in_flight = true;
        for Peer { route, channel, awaited } in &mut self.peers {
            let (part, len) = route.outgoing(direction);
            let mut packed = Ok(());
            channel.expect()?;
            channel.send(site, |buffer| {
                packed = pack(part, &mut buffer[..len]);
                len
            })?;
            *awaited = true;
            packed?;
        }
        Ok(())
    }

    /// Whether [`receive`](Self::receive) would not wait.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        progress();
        let mut ready = true;
        for peer in &mut self.peers {
            ready &= peer.channel.arrived()? & peer.channel.try_flush()?;
        }
        Ok(ready)
    }

    /// Ends the round: `unpack` reads each peer's message, in a reverse round in order of rank.
    ///
    /// Every message is taken even after a bad one, so that the ranks stay in step.
    pub(crate) fn receive(
        &mut self,
        site: Site,
        direction: Direction,
        mut unpack: impl FnMut(&Part, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (rank, mut outcome) = (self.rank, Ok(()));
        self.wait(site, direction == Direction::Reverse, |route, bytes| {
            let (part, len) = route.incoming(direction);
            if outcome.is_ok() {
                outcome = if bytes.len() == len {
                    unpack(part, bytes)
                } else {
                    Err(opposite_directions(rank, route.peer, direction))
                };
            }
        })?;
        outcome
    }

    fn wait(
        &mut self,
        site: Site,
        ordered: bool,
        mut take: impl FnMut(&Route, &[u8]),
    ) -> Result<()> {
        let mut waiter = Waiter::new(site);
        loop {
            let mut late = None;
            for Peer { route, channel, awaited } in self.peers.iter_mut().filter(|p| p.awaited) {
                let received = channel.try_receive(|bytes| take(route, bytes));
                *awaited = received.map_err(|cause| site.locate(cause))?.is_none();
                if *awaited {
                    late = late.or(Some(route.peer));
                    if ordered {
                        break;
                    }
                }
            }
            if late.is_none() {
                break;
            }
            waiter.pause(late);
        }
        self.peers.iter_mut().try_for_each(|peer| peer.channel.flush(site))?;
        self.in_flight = false;
        Ok(())
    }
}

#[cold]
fn opposite_directions(rank: usize, peer: usize, direction: Direction) -> Error {
    let (forward, reverse) =
        if direction == Direction::Forward { (rank, peer) } else { (peer, rank) };
    let message = format!(
        "ranks disagree on a halo plan: rank {forward} called `exchange` or `start`, \
         but rank {reverse} called `reverse`"
    );
    error(ErrorKind::Disagreement, message)
}
