//! Messages between two ranks: the blocking calls, and the types that all forms share.

pub(crate) mod backlog;
pub(crate) mod pairwise;
mod request;

use std::any::type_name;

use crate::communicator::check_rank;
use crate::element::{Data, Element, element_size, try_copy};
use crate::error::{Error, ErrorKind, Result, error};
use crate::landing::Landing;
use crate::runtime::{self, or_abort};
use crate::sys::comm::Comm;
use crate::sys::p2p::Arrival;
use crate::wait::{Site, wait_for, wait_until};
use crate::{Communicator, sys};
use backlog::{Backlog, Pattern};
pub use request::Request;

/// The largest tag that every MPI allows.
const MAX_TAG: u32 = 32_767;

/// The source or the tag that a receive accepts. A plain number converts to [`Only`](Self::Only).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select<T> {
    /// Any source, or any tag.
    Any,
    /// This one.
    Only(T),
}

impl<T> From<T> for Select<T> {
    fn from(value: T) -> Self {
        Self::Only(value)
    }
}

impl<T> Select<T> {
    fn only(self) -> Option<T> {
        match self {
            Self::Any => None,
            Self::Only(value) => Some(value),
        }
    }
}

/// A message with its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<T> {
    /// The rank that it came from or, for a send, went to.
    pub peer: usize,
    /// Its tag.
    pub tag: u32,
    /// Its elements.
    pub data: Vec<T>,
}

/// A message without its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The rank that it came from.
    pub peer: usize,
    /// Its tag.
    pub tag: u32,
    /// The number of its elements.
    pub len: usize,
}

/// Point-to-point messages. None of these calls is collective.
///
/// Messages from one rank to another do not overtake each other. A tag is a number up to 32,767. A
/// message carries bytes and no type: the receiver checks that they are whole, valid elements.
impl Communicator {
    /// Sends `data` to the rank `to`. For a long message this waits until `to` receives it, so two
    /// ranks that both send first should use [`send_receive_into`](Self::send_receive_into).
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] for a rank or a tag out of range.
    #[track_caller]
    pub fn send<D: Data + ?Sized>(&self, to: usize, tag: u32, data: &D) -> Result<()> {
        if to == self.rank() {
            // No receive could start while we waited.
            return self.start_send(to, tag, try_copy(data.items())?).map(drop);
        }
        self.while_sending(Site::here("send"), Some(to), tag, data.items(), || Ok(()))
    }

    /// Waits for a message of any length.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidData`] if its bytes are not values of `T`; it is then discarded.
    /// [`ErrorKind::Limit`] if there is no memory for it. Else as for [`send`](Self::send).
    #[track_caller]
    pub fn receive<T: Element>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
    ) -> Result<Message<T>> {
        let site = Site::here("receive");
        let message = await_message(site, &self.pattern(from.into(), tag.into())?)?;
        let len = count::<T>(message).or_else(|cause| self.refuse(site, message, cause))?;
        // SAFETY: the message was just probed, and has exactly `len` elements.
        let data = unsafe {
            receive_probed(self.sys(), site, message.source, message, Landing::fresh(len)?)
        }?;
        Ok(Message { peer: message.source, tag: message.tag, data })
    }

    /// Waits for a message, and puts it at the start of `buffer`. A shorter message leaves the rest
    /// of the buffer as it was; the envelope has its length.
    ///
    /// # Errors
    /// [`ErrorKind::Length`] if the message is longer than `buffer`; it is then discarded, and
    /// `buffer` is unchanged. Else as for [`receive`](Self::receive).
    #[track_caller]
    pub fn receive_into<D: Data + ?Sized>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
        buffer: &mut D,
    ) -> Result<Envelope> {
        let pattern = self.pattern(from.into(), tag.into())?;
        self.receive_over(Site::here("receive_into"), &pattern, buffer.items_mut())
    }

    /// Sends `data` to one rank while it receives from another into `buffer`, so that a ring or a
    /// shift cannot deadlock. `None` skips that half, as at the edge of a grid.
    ///
    /// # Errors
    /// As for [`receive_into`](Self::receive_into).
    #[track_caller]
    pub fn send_receive_into<D: Data + ?Sized, B: Data + ?Sized>(
        &self,
        to: Option<usize>,
        from: Option<usize>,
        tag: u32,
        data: &D,
        buffer: &mut B,
    ) -> Result<Option<Envelope>> {
        let site = Site::here("send_receive_into");
        let pattern = from.map(|from| self.pattern(from.into(), tag.into())).transpose()?;
        self.while_sending(site, to, tag, data.items(), || {
            pattern.map(|pattern| self.receive_over(site, &pattern, buffer.items_mut())).transpose()
        })
    }

    /// [`send_receive_into`](Self::send_receive_into), where what arrives overwrites what was sent.
    ///
    /// # Errors
    /// As for [`receive_into`](Self::receive_into).
    #[track_caller]
    pub fn send_receive_in_place<D: Data + ?Sized>(
        &self,
        to: Option<usize>,
        from: Option<usize>,
        tag: u32,
        data: &mut D,
    ) -> Result<Option<Envelope>> {
        self.send_receive_into(to, from, tag, &try_copy(data.items())?, data)
    }

    /// Waits for a message, and describes it without receiving it.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidData`] if it is not a whole number of `T`s. Else as for
    /// [`send`](Self::send).
    #[track_caller]
    pub fn probe<T: Element>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
    ) -> Result<Envelope> {
        envelope::<T>(await_message(Site::here("probe"), &self.pattern(from.into(), tag.into())?)?)
    }

    /// [`probe`](Self::probe) without the wait: `None` if no such message has arrived.
    ///
    /// # Errors
    /// As for `probe`.
    pub fn try_probe<T: Element>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
    ) -> Result<Option<Envelope>> {
        backlog()?.probe(&self.pattern(from.into(), tag.into())?)?.map(envelope::<T>).transpose()
    }

    fn check_address(&self, rank: Option<usize>, tag: Option<u32>) -> Result<()> {
        rank.map_or(Ok(()), |rank| check_rank(self, rank))?;
        tag.filter(|&tag| tag > MAX_TAG).map_or(Ok(()), |tag| {
            let message = format!("the tag is {tag}, and the largest is {MAX_TAG}");
            Err(error(ErrorKind::InvalidArgument, message))
        })
    }

    fn pattern(&self, from: Select<usize>, tag: Select<u32>) -> Result<Pattern> {
        let (source, tag) = (from.only(), tag.only());
        self.check_address(source, tag)?;
        Ok(Pattern { comm: self.clone(), source, tag })
    }

    /// Runs `meanwhile`, which is our own code, between the start and the end of a send.
    fn while_sending<T: Element, R>(
        &self,
        site: Site,
        to: Option<usize>,
        tag: u32,
        data: &[T],
        meanwhile: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.check_address(to, Some(tag))?;
        let Some(to) = to else { return meanwhile() };
        // SAFETY: we wait for the request below, whatever `meanwhile` returns, or end the job.
        let mut request = unsafe { self.sys().send(bytemuck::cast_slice(data), None, to, tag) }?;
        let outcome = runtime::abort_on_panic(meanwhile);
        or_abort(wait_until(site, Some(to), || request.test()));
        outcome
    }

    fn receive_over<T: Element>(
        &self,
        site: Site,
        pattern: &Pattern,
        buffer: &mut [T],
    ) -> Result<Envelope> {
        let message = await_message(site, pattern)?;
        let envelope = envelope::<T>(message).or_else(|cause| self.refuse(site, message, cause))?;
        let (Envelope { peer, len, .. }, room) = (envelope, buffer.len());
        let Some(buffer) = buffer.get_mut(..len) else {
            let text = format!("rank {peer} sent {len} elements, but the buffer holds {room}");
            return self.refuse(site, message, error(ErrorKind::Length, text).naming(&[peer]));
        };
        // SAFETY: the message was just probed, and has exactly `len` elements.
        unsafe { receive_probed(self.sys(), site, peer, message, Landing::over(buffer)) }?;
        Ok(envelope)
    }

    /// Discards the message that was just probed, so that its sender goes on, and returns `cause`.
    fn refuse<R>(&self, site: Site, message: Arrival, cause: Error) -> Result<R> {
        let landing = Landing::<u8>::fresh(message.bytes)?;
        // SAFETY: the landing has the message's length.
        unsafe { receive_probed(self.sys(), site, message.source, message, landing) }?;
        Err(cause)
    }
}

fn backlog() -> Result<&'static Backlog> {
    runtime::current().map(|runtime| &runtime.backlog).ok_or_else(sys::finalized)
}

fn await_message(site: Site, pattern: &Pattern) -> Result<Arrival> {
    let backlog = backlog()?;
    wait_for(site, pattern.source, || backlog.probe(pattern))
}

/// # Safety
/// `message` must be what the last probe of `comm` found, and `landing` exactly as long.
unsafe fn receive_probed<T: Element>(
    comm: &Comm,
    site: Site,
    peer: usize,
    message: Arrival,
    landing: Landing<'_, T>,
) -> Result<Vec<T>> {
    // SAFETY: the message fills the landing, and we wait for it or end the job.
    unsafe {
        landing.fill(|bytes| {
            let mut request = comm.receive(bytes, None, message.source, message.tag)?;
            or_abort(wait_until(site, Some(peer), || request.test()));
            Ok(())
        })
    }
}

fn count<T: Element>(Arrival { source, bytes, .. }: Arrival) -> Result<usize> {
    let size = element_size::<T>();
    if bytes.is_multiple_of(size) {
        return Ok(bytes / size);
    }
    let name = type_name::<T>();
    let text = format!("rank {source} sent {bytes} bytes, but one {name} takes {size}");
    Err(error(ErrorKind::InvalidData, text).naming(&[source]))
}

fn envelope<T: Element>(message: Arrival) -> Result<Envelope> {
    Ok(Envelope { peer: message.source, tag: message.tag, len: count::<T>(message)? })
}
