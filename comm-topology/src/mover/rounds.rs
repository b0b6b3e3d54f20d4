//! Moves cells in rounds of one message a peer, over persistent channels.
//!
//! Peers send each other one message in every round, an empty one if cells flow only one way. That
//! hands the buffer back, so sending never waits for room, and shows a peer in the wrong kind of round.

use comm_core::internal::channel::{Channel, Flow, exchange_in_place};
use comm_core::internal::plan::{Lifecycle, Status};
use comm_core::internal::progress::{Site, Span};
use comm_core::{Communicator, Element, Result};

use super::header::{Direction, HEADER, Names};
use super::message::{Pack, Unpack};
use super::route::Route;
use super::sums::Packets;
use crate::array::cursor::{Cursor, Extents};
use crate::array::fields::{Fields, FieldsCombine, FieldsMut, Writer};

/// Exact sums take as many messages as they need, which should not be tiny.
const LEAST_CAPACITY: usize = 512;

/// The channel of a route.
#[derive(Debug)]
pub(super) struct End {
    pub(super) channel: Channel,
    /// Whether its message of the current round is still to be taken.
    pub(super) awaited: bool,
    /// Whether a blocking forward call bypasses its buffers.
    in_place: bool,
    pub(super) sums: Packets,
}

/// A plan's channels and the state of its round.
///
/// A round that has begun needs no step of ours to go on: each message is in shared memory, or has
/// its send and its receive with MPI.
#[derive(Debug)]
pub struct Mover {
    pub(super) rank: usize,
    pub(super) names: Names,
    pub(super) routes: Vec<Route>,
    pub(super) ends: Lifecycle<Vec<End>>,
    any_in_place: bool,
    /// Exact sums on their way from this rank to itself.
    pub(super) own_sums: Vec<u8>,
}

impl Mover {
    /// Collective, after an agreement. Errors speak of a `plan` plan. The routes ascend by peer, and
    /// were made for these `sizes`.
    pub fn connect(
        comm: &Communicator,
        site: Site,
        plan: &'static str,
        routes: Vec<Route>,
        sizes: &[usize],
    ) -> Result<Self> {
        // The same at both ends, so that they can swap buffers.
        let capacity = |route: &Route| (route.peer, LEAST_CAPACITY.max(HEADER + route.longest()));
        let capacities: Vec<_> = routes.iter().map(capacity).collect();
        let channels = Channel::connect(comm, site, Flow::Paired, &capacities)?;
        let end = |(mut channel, route): (Channel, &Route)| {
            // Several fields gain more from sharing a message.
            let in_place = matches!(sizes, &[size] if route.allow_in_place(&mut channel, size));
            if !in_place {
                channel.cut_short_messages();
            }
            End { channel, awaited: false, in_place, sums: Packets::default() }
        };
        let ends: Vec<_> = channels.into_iter().zip(&routes).map(end).collect();
        Ok(Self {
            rank: comm.rank(),
            names: Names { plan, calls: &["`exchange` or `start`", "`reverse`", "`reverse_sums`"] },
            routes,
            any_in_place: ends.iter().any(|end| end.in_place),
            ends: Lifecycle::new(ends),
            own_sums: Vec::new(),
        })
    }

    /// The routes, by peer.
    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter()
    }

    /// Counts a call that begins a round.
    #[track_caller]
    #[inline]
    pub fn enter(&self, operation: &'static str, direction: Direction) -> Span {
        let span = Site::here(operation).enter(0);
        span.add_bytes(|| self.routes().map(|route| route.outgoing(direction).1).sum());
        span
    }

    /// Completes a round that was started and never finished, and discards what it brings.
    #[inline]
    pub fn settle(&self, site: Site) -> Result<()> {
        if self.ends.is_running() { self.wait(site, false, |_, _, _| {}) } else { Ok(()) }
    }

    /// A whole forward round. `local` fills the ghosts that need no peer.
    #[inline]
    pub fn exchange<E, F: FieldsMut<E> + ?Sized>(
        &mut self,
        site: Site,
        extents: &impl Extents,
        fields: &mut F,
        local: impl FnOnce(&mut F) -> Result<()>,
    ) -> Result<()> {
        self.send(site, Direction::Forward, true, &mut |pack| {
            fields.read(&mut Cursor::new(extents), pack)
        })?;
        local(fields)?;
        if self.any_in_place {
            fields
                .write(&mut Cursor::new(extents), &mut InPlace { site, ends: &self.ends.work() })?;
        }
        self.receive(site, Direction::Forward, true, &mut |unpack| {
            fields.write(&mut Cursor::new(extents), unpack)
        })
    }

    /// Begins a round by copying out all that it sends.
    #[inline]
    pub fn start<E>(
        &mut self,
        site: Site,
        direction: Direction,
        extents: &impl Extents,
        fields: &(impl Fields<E> + ?Sized),
    ) -> Result<()> {
        self.send(site, direction, false, &mut |pack| fields.read(&mut Cursor::new(extents), pack))
    }

    /// Whether the round would end without waiting.
    pub fn poll(&mut self) -> Result<bool> {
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

    /// Ends a forward round that was started.
    #[inline]
    pub fn finish<E>(
        &mut self,
        site: Site,
        extents: &impl Extents,
        fields: &mut (impl FieldsMut<E> + ?Sized),
    ) -> Result<()> {
        self.receive(site, Direction::Forward, false, &mut |unpack| {
            fields.write(&mut Cursor::new(extents), unpack)
        })
    }

    /// Ends a reverse round that was started, and combines the peers' messages in order of rank.
    #[inline]
    pub fn combine<E, O>(
        &mut self,
        site: Site,
        extents: &impl Extents,
        fields: &mut (impl FieldsCombine<E, O> + ?Sized),
        op: &O,
    ) -> Result<()> {
        self.receive(site, Direction::Reverse, false, &mut |it| {
            fields.combine(&mut Cursor::new(extents), op, it)
        })
    }

    /// Begins a round. If it is `lending`, the routes that work in place are left to the caller.
    fn send(
        &mut self,
        site: Site,
        direction: Direction,
        lending: bool,
        pack: &mut dyn FnMut(&mut Pack<'_>) -> Result<()>,
    ) -> Result<()> {
        self.settle(site)?;
        for (route, end) in self.routes.iter().zip(self.ends.begin().iter_mut()) {
            end.awaited = true;
            if lending && end.in_place {
                continue;
            }
            let (parts, len) = route.outgoing(direction);
            let mut packed = Ok(());
            let sent = end.channel.send(site, |buffer| {
                let (header, message) = buffer[..HEADER + len].split_at_mut(HEADER);
                packed = pack(&mut Pack { parts, message });
                // Last, since a peer in shared memory polls the cache line that holds it.
                header.copy_from_slice(&direction.header());
                HEADER + len
            });
            sent.map_err(|cause| site.locate(cause)).and(packed)?;
            end.channel.expect()?;
        }
        Ok(())
    }

    /// Ends the round. Every message is taken even after a bad one, so that the ranks stay in step.
    fn receive(
        &mut self,
        site: Site,
        direction: Direction,
        lending: bool,
        unpack: &mut dyn FnMut(&mut Unpack<'_>) -> Result<()>,
    ) -> Result<()> {
        let (forward, mut outcome) = (direction == Direction::Forward, Ok(()));
        self.wait(site, !forward, |Route { peer, owned, ghosts, .. }, in_place, bytes| {
            if outcome.is_err() {
            } else if bytes[0] != direction as u8 {
                let ranks = [(self.rank, direction as u8), (*peer, bytes[0])];
                outcome = Err(site.locate(self.names.mismatch(ranks)));
            } else if !(lending && in_place) {
                let parts = if forward { ghosts } else { owned };
                outcome = unpack(&mut Unpack { parts, message: &bytes[HEADER..] });
            }
        })?;
        outcome
    }

    #[inline]
    fn wait(
        &self,
        site: Site,
        ordered: bool,
        mut take: impl FnMut(&Route, bool, &[u8]),
    ) -> Result<()> {
        self.ends.finish(site, |ends| {
            let (mut late, mut unread) = (None, false);
            for (route, End { channel, awaited, in_place, .. }) in self.routes.iter().zip(ends) {
                // First, so that a short send is cleared away while the answer is still under way.
                let flushed = channel.try_flush()?;
                if *awaited && !(ordered && unread) {
                    let is_shared = channel.is_shared();
                    let read = |bytes: &[u8]| {
                        if is_shared {
                            fetch(bytes);
                        }
                        take(route, *in_place, bytes);
                    };
                    *awaited = channel.try_receive(read)?.is_none();
                    unread |= *awaited;
                }
                late = late.or((*awaited || !flushed).then(|| channel.peer()));
            }
            Ok(late.map_or(Status::Done, Status::Waiting))
        })
    }
}

/// Asks for all cache lines of a short message at once. Unpacking the ends of rows would wait for each
/// in turn to come from the sender's core.
#[inline]
fn fetch(message: &[u8]) {
    if message.len() <= 4 << 10 {
        std::hint::black_box(message.iter().step_by(64).fold(0, |seen, byte| seen | byte));
    }
}

/// Runs the routes that work in place, on the plan's only field.
struct InPlace<'a> {
    site: Site,
    ends: &'a [End],
}

impl Writer for InPlace<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        let channels = self.ends.iter().filter(|end| end.in_place).map(|end| &end.channel);
        exchange_in_place(self.site, const { &Direction::Forward.header() }, array, channels)
    }
}
