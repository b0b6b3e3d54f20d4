//! The packed transport: one message per peer and round, over persistent channels.
//!
//! Peers send each other one message in every round, an empty one if cells flow only one way. That
//! hands the buffer back, so sending never waits for room, and shows a peer in the wrong kind of round.

use comm_core::internal::{Channel, Flow, Lifecycle, Site, Span, Status, error};
use comm_core::{Communicator, Error, ErrorKind, Result};

use crate::message::{self, ALIGNMENT};
use crate::schedule::{Link, Part};

/// Which way cells travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From owners to ghosts.
    Forward,
    /// From ghosts to owners.
    Reverse,
}

/// Leads every message. Its first byte is the direction, and it keeps the cells aligned.
const HEADER: usize = ALIGNMENT;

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
            let fits = |&bytes: &usize| bytes < isize::MAX as usize - HEADER;
            message::length(part.cells, sizes).filter(fits).ok_or_else(|| {
                let cells = part.cells;
                let text =
                    format!("a halo message of {cells} cells of {sizes:?} bytes is too long");
                error(ErrorKind::Limit, text)
            })
        };
        Ok(Self { peer, owned_bytes: bytes(&link.owned)?, ghost_bytes: bytes(&link.ghosts)?, link })
    }

    /// The cells that leave, and their length in a message.
    #[inline]
    pub(crate) fn outgoing(&self, direction: Direction) -> (&Part, usize) {
        match direction {
            Direction::Forward => (&self.link.owned, self.owned_bytes),
            Direction::Reverse => (&self.link.ghosts, self.ghost_bytes),
        }
    }

    /// The cells that arrive.
    #[inline]
    fn incoming(&self, direction: Direction) -> &Part {
        match direction {
            Direction::Forward => &self.link.ghosts,
            Direction::Reverse => &self.link.owned,
        }
    }

    /// The most bytes of cells in a message, either way.
    pub(crate) fn longest(&self) -> usize {
        self.owned_bytes.max(self.ghost_bytes)
    }
}

/// The channel of a route.
#[derive(Debug)]
struct End {
    channel: Channel,
    /// Whether its message of the current round is still to be taken.
    awaited: bool,
}

/// A plan's channels and the state of its round.
///
/// A round that has begun needs no step of ours to go on: each message is in shared memory, or has
/// its send and its receive with MPI.
#[derive(Debug)]
pub(crate) struct Packed {
    rank: usize,
    routes: Vec<Route>,
    ends: Lifecycle<Vec<End>>,
}

impl Packed {
    pub(crate) fn connect(comm: &Communicator, site: Site, routes: Vec<Route>) -> Result<Self> {
        // The same at both ends, so that they can swap buffers.
        let capacities: Vec<_> = routes.iter().map(|it| (it.peer, HEADER + it.longest())).collect();
        let channels = Channel::connect(comm, site, Flow::Paired, &capacities)?;
        let ends = channels.into_iter().map(|channel| End { channel, awaited: false }).collect();
        Ok(Self { rank: comm.rank(), routes, ends: Lifecycle::new(ends) })
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter()
    }

    /// Counts a call that begins a round.
    #[track_caller]
    #[inline]
    pub(crate) fn enter(&self, operation: &'static str, direction: Direction) -> Span {
        let span = Site::here(operation).enter(0);
        span.add_bytes(|| self.routes().map(|route| route.outgoing(direction).1).sum());
        span
    }

    /// Completes a round that was started and never finished, and discards what it brings.
    #[inline]
    pub(crate) fn settle(&self, site: Site) -> Result<()> {
        if self.ends.is_running() { self.wait(site, false, |_, _| {}) } else { Ok(()) }
    }

    /// Begins a round: `pack` writes each peer's message.
    pub(crate) fn send(
        &mut self,
        site: Site,
        direction: Direction,
        mut pack: impl FnMut(&Part, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.settle(site)?;
        for (route, End { channel, awaited }) in
            self.routes.iter().zip(self.ends.begin().iter_mut())
        {
            let (part, len) = route.outgoing(direction);
            let mut packed = Ok(());
            *awaited = true;
            channel.expect()?;
            let sent = channel.send(site, |buffer| {
                buffer[0] = direction as u8;
                packed = pack(part, &mut buffer[HEADER..][..len]);
                HEADER + len
            });
            sent.map_err(|cause| site.locate(cause)).and(packed)?;
        }
        Ok(())
    }

    /// Whether [`receive`](Self::receive) would not wait.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        self.ends.poll(|ends| {
            let mut status = Status::Done;
            for End { channel, .. } in ends {
                if !(channel.arrived()? & channel.try_flush()?) {
                    status = Status::Waiting(channel.peer());
                }
            }
            Ok(status)
        })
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
        let mut outcome = Ok(());
        self.wait(site, direction == Direction::Reverse, |route, bytes| {
            if outcome.is_ok() {
                outcome = if bytes[0] == direction as u8 {
                    unpack(route.incoming(direction), &bytes[HEADER..])
                } else {
                    Err(opposite_directions(self.rank, route.peer, direction))
                };
            }
        })?;
        outcome
    }

    fn wait(&self, site: Site, ordered: bool, mut take: impl FnMut(&Route, &[u8])) -> Result<()> {
        self.ends.finish(site, |ends| {
            let mut late = None;
            for (route, End { channel, awaited }) in self.routes.iter().zip(ends.iter_mut()) {
                if *awaited && !(ordered && late.is_some()) {
                    *awaited = channel.try_receive(|bytes| take(route, bytes))?.is_none();
                    late = late.or(awaited.then(|| channel.peer()));
                }
            }
            for End { channel, .. } in ends {
                if late.is_none() && !channel.try_flush()? {
                    late = Some(channel.peer());
                }
            }
            Ok(late.map_or(Status::Done, Status::Waiting))
        })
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
