//! Sends and receives that run in the background, and own their memory while they do.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use super::backlog::{Orphan, Pattern, Receiver};
use super::{Message, Select, backlog, count};
use crate::element::Element;
use crate::error::Result;
use crate::landing::Landing;
use crate::sys::p2p::{self, Arrival};
use crate::wait::{Site, Waiter, wait_until};
use crate::{Communicator, runtime};

/// A send or a receive in progress, from [`start_send`](Communicator::start_send) or
/// [`start_receive`](Communicator::start_receive).
///
/// It owns its buffer, so it may be dropped or forgotten, and dropping never waits. A dropped send
/// is still delivered. A dropped receive is cancelled, or, if it has already been matched with a
/// message, discards that message.
#[must_use = "a receive is cancelled when its request is dropped"]
pub struct Request<T: Element> {
    state: Rc<Cell<State<T>>>,
    /// The rank waited for, if it is known.
    peer: Option<usize>,
    /// Keeps MPI from giving the communicator's context to another while the message is under way.
    comm: Communicator,
}

#[derive(Default)]
enum State<T: Element> {
    #[default]
    Unmatched,
    Sending(p2p::Request, Message<T>),
    Receiving(p2p::Request, Arrival, Landing<'static, T>),
    Done(Result<Message<T>>),
}

impl<T: Element> Receiver for Cell<State<T>> {
    fn accept(&self, comm: &Communicator, message: Result<Arrival>) {
        let start = |message: Arrival| {
            let mut landing = Landing::fresh(message.bytes.div_ceil(size_of::<T>()))?;
            let (bytes, Arrival { source, tag, .. }) = (landing.bytes(), message);
            // SAFETY: the probed message fits. The landing stays with the request until that ends:
            // in this state, or as an orphan, or leaked with both.
            let request = unsafe { comm.sys().receive(bytes, None, source, tag) }?;
            Ok(State::Receiving(request, message, landing))
        };
        self.set(message.and_then(start).unwrap_or_else(|cause| State::Done(Err(cause))));
    }
}

impl Communicator {
    /// Starts to send `data` to the rank `to`. The request gives the `Vec` back when it is done.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub fn start_send<T: Element>(&self, to: usize, tag: u32, data: Vec<T>) -> Result<Request<T>> {
        self.check_address(Some(to), Some(tag))?;
        // SAFETY: the `Vec` stays with the request until that ends: in its state, or as an orphan,
        // or leaked with both.
        let request = unsafe { self.sys().send(bytemuck::cast_slice(&data), None, to, tag) }?;
        let state = State::Sending(request, Message { peer: to, tag, data });
        Ok(Request { state: Rc::new(Cell::new(state)), peer: Some(to), comm: self.clone() })
    }

    /// Starts to receive a message of any length.
    ///
    /// A message goes to the earliest receive that selects it. Receives advance whenever this rank
    /// waits or tests in one of these crates, but not during your own calls to MPI.
    ///
    /// # Errors
    /// As for [`send`](Self::send). The request reports those of [`receive`](Self::receive).
    pub fn start_receive<T: Element>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
    ) -> Result<Request<T>> {
        let pattern: Pattern = self.pattern(from.into(), tag.into())?;
        let (state, peer) = (Rc::new(Cell::new(State::Unmatched)), pattern.source);
        backlog()?.post(pattern, state.clone());
        Ok(Request { state, peer, comm: self.clone() })
    }
}

impl<T: Element> Request<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn test(&mut self) -> bool {
        runtime::progress();
        self.poll()
    }

    fn poll(&mut self) -> bool {
        let mut state = self.state.take();
        let over = match &mut state {
            State::Unmatched => crate::sys::check_alive().map(|()| false),
            State::Sending(request, _) | State::Receiving(request, ..) => request.test(),
            State::Done(_) => Ok(true),
        };
        let done = over != Ok(false);
        self.state.set(match (state, over) {
            (_, Err(cause)) => State::Done(Err(cause)),
            (State::Sending(_, message), Ok(true)) => State::Done(Ok(message)),
            (State::Receiving(_, message, landing), Ok(true)) => {
                // SAFETY: a message of whole elements has filled the landing, and MPI has let go.
                let data = unsafe { landing.fill(|_| count::<T>(message).map(drop)) };
                State::Done(data.map(|data| Message {
                    peer: message.source,
                    tag: message.tag,
                    data,
                }))
            }
            (unchanged, Ok(_)) => unchanged,
        });
        done
    }

    fn into_message(self) -> Result<Message<T>> {
        match self.state.replace(State::Done(Err(crate::sys::finalized()))) {
            State::Done(outcome) => outcome,
            _ => unreachable!("the request was polled until it was done"),
        }
    }

    fn wait_at(mut self, site: Site) -> Result<Message<T>> {
        wait_until(site, self.peer, || Ok(self.test()))?;
        self.into_message()
    }

    /// Waits until the message has been received, or until a send's buffer is free.
    ///
    /// # Errors
    /// As for [`receive`](Communicator::receive).
    #[track_caller]
    pub fn wait(self) -> Result<Message<T>> {
        self.wait_at(Site::here("Request::wait"))
    }

    /// Waits for all the requests, and returns their messages in the same order.
    ///
    /// # Errors
    /// The first error of any request, once all have ended.
    #[track_caller]
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Result<Vec<Message<T>>> {
        let site = Site::here("Request::wait_all");
        // A lazy iterator has to start every request before we wait for the first.
        let requests: Vec<Self> = requests.into_iter().collect();
        let outcomes: Vec<_> = requests.into_iter().map(|request| request.wait_at(site)).collect();
        outcomes.into_iter().collect()
    }

    /// Waits for one of the requests and removes it, as [`Vec::remove`] does. Returns the index that
    /// it had and its message, or `None` if there are no requests.
    ///
    /// # Errors
    /// That request's, which is removed too.
    #[track_caller]
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<Option<(usize, Message<T>)>> {
        let mut waiter = Waiter::new(Site::here("Request::wait_any"));
        while let Some(first) = requests.first() {
            let peer = first.peer;
            runtime::progress();
            if let Some(index) = requests.iter_mut().position(Self::poll) {
                return Ok(Some((index, requests.remove(index).into_message()?)));
            }
            waiter.pause(peer);
        }
        Ok(None)
    }
}

impl<T: Element> Drop for Request<T> {
    fn drop(&mut self) {
        // With no backlog MPI has ended, and no longer uses the buffer.
        let Ok(backlog) = backlog() else { return };
        let comm = self.comm.clone();
        match self.state.take() {
            State::Unmatched => backlog.cancel(&*self.state),
            State::Sending(request, message) => {
                backlog.adopt(Orphan {
                    request,
                    buffer: Box::new((message, comm)),
                    receiving: false,
                });
            }
            State::Receiving(request, _, landing) => {
                backlog.adopt(Orphan {
                    request,
                    buffer: Box::new((landing, comm)),
                    receiving: true,
                });
            }
            State::Done(_) => {}
        }
    }
}

impl<T: Element> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("peer", &self.peer).finish_non_exhaustive()
    }
}
