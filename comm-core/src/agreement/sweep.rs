//! An all-reduce over channels that can be resumed, and that tells every rank whether all made the
//! same call. The agreement round and every reduction plan run on it.

use super::call::Call;
use super::schedule::{Merge, Step};
use crate::Communicator;
use crate::channel::{Channel, Flow};
use crate::error::Result;
use crate::wait::{Site, Waiter};

/// The value being reduced. A sweep stops calling it as soon as it knows of trouble.
pub trait Partial {
    /// Writes the value for the message of a step, and returns the bytes used.
    fn write(&mut self, step: usize, out: &mut [u8]) -> usize;

    /// Takes in the value that the peer of a step wrote.
    fn read(&mut self, step: usize, merge: Merge, bytes: &[u8]) -> Result<()>;
}

/// No value: only the verdict.
impl Partial for () {
    fn write(&mut self, _: usize, _: &mut [u8]) -> usize {
        0
    }

    fn read(&mut self, _: usize, _: Merge, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Leads every message: the digest of the call, and 1 if all ranks heard of so far made that call
/// with good arguments.
type Ticket = [u64; 2];
const HEADER: usize = size_of::<Ticket>();

/// A schedule and its channels.
#[derive(Debug)]
pub struct Sweep {
    /// Each step, with the index of its channel.
    steps: Vec<(Step, usize)>,
    channels: Vec<Channel>,
    digest: u64,
    agreed: bool,
    /// The step under way, and whether its message has gone.
    next: usize,
    sent: bool,
    in_flight: bool,
}

impl Sweep {
    /// Collective, after an agreement. `capacity` gives the most bytes of a step, either way. The
    /// steps send each peer one message and receive one from it.
    pub fn connect(
        comm: &Communicator,
        site: Site,
        steps: Vec<Step>,
        capacity: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        Self::over(steps, capacity, |links| Channel::connect(comm, site, Flow::Paired, links))
    }

    pub(crate) fn over(
        steps: Vec<Step>,
        capacity: impl Fn(usize) -> usize,
        connect: impl FnOnce(&[(usize, usize)]) -> Result<Vec<Channel>>,
    ) -> Result<Self> {
        let mut links: Vec<(usize, usize)> = Vec::new();
        let mut routed = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            let link = links.iter().position(|link| link.0 == step.peer).unwrap_or_else(|| {
                links.push((step.peer, 0));
                links.len() - 1
            });
            // Both ends come to the same capacity, which `Flow::Paired` needs.
            links[link].1 = links[link].1.max(capacity(index).saturating_add(HEADER));
            routed.push((step, link));
        }
        let (steps, channels) = (routed, connect(&links)?);
        Ok(Self {
            steps,
            channels,
            digest: 0,
            agreed: true,
            next: 0,
            sent: false,
            in_flight: false,
        })
    }

    /// Begins a round. The one before must have been finished.
    #[inline]
    pub fn begin(&mut self, call: &Call<'_>, local_ok: bool) {
        assert!(!self.in_flight, "a sweep's round began before the last one was finished");
        (self.digest, self.agreed) = (call.digest, local_ok);
        (self.next, self.sent, self.in_flight) = (0, false, true);
    }

    /// Whether a round has begun, and `finish` has not yet returned its verdict.
    #[inline]
    pub fn in_flight(&self) -> bool {
        self.in_flight
    }

    /// Goes as far as it can without waiting. True if `finish` would return at once.
    #[inline]
    pub fn poll(&mut self, partial: &mut impl Partial) -> Result<bool> {
        Ok(self.advance(partial)?.is_none())
    }

    /// Ends the round. False on every rank if the calls differed or one was not ok.
    #[inline]
    pub fn finish(&mut self, site: Site, partial: &mut impl Partial) -> Result<bool> {
        let mut waiter = Waiter::new(site);
        while let Some(peer) = self.advance(partial).map_err(|cause| site.locate(cause))? {
            waiter.pause(Some(peer));
        }
        self.in_flight = false;
        Ok(self.agreed)
    }

    /// Returns the peer that holds us up, if any.
    #[inline]
    fn advance(&mut self, partial: &mut impl Partial) -> Result<Option<usize>> {
        crate::sys::check_alive()?;
        if !self.in_flight {
            return Ok(None);
        }
        while let Some(&(step, channel)) = self.steps.get(self.next) {
            let channel = &mut self.channels[channel];
            let ticket: Ticket = [self.digest, self.agreed.into()];
            if step.send && !self.sent {
                self.sent = channel.try_send(|out| {
                    let (header, out) = out.split_at_mut(HEADER);
                    let len = if self.agreed { partial.write(self.next, out) } else { 0 };
                    header.copy_from_slice(bytemuck::bytes_of(&ticket));
                    HEADER + len
                })?;
                if !self.sent {
                    return Ok(Some(step.peer));
                }
            }
            if let Some(merge) = step.receive {
                let read = channel.try_receive(|bytes| {
                    let (header, bytes) = bytes.split_at(HEADER);
                    self.agreed &= bytemuck::pod_read_unaligned::<Ticket>(header) == ticket;
                    if self.agreed { partial.read(self.next, merge, bytes) } else { Ok(()) }
                })?;
                let Some(read) = read else { return Ok(Some(step.peer)) };
                (self.next, self.sent) = (self.next + 1, false);
                read?;
            } else {
                (self.next, self.sent) = (self.next + 1, false);
            }
        }
        for channel in &mut self.channels {
            if !channel.try_flush()? {
                return Ok(Some(channel.peer()));
            }
        }
        Ok(None)
    }
}
