//! A blocking exchange straight between users' arrays, through derived datatypes.

use super::line::Handle;
use super::{Backend, handshake};
use crate::agreement::{agree, call::Call};
use crate::element::Element;
use crate::error::{ErrorKind, Result, error};
use crate::landing::Landing;
use crate::runtime::or_abort;
use crate::sys::datatype::{Datatype, Strided};
use crate::sys::p2p::Request;
use crate::wait::{Site, wait_until};
use crate::{Communicator, sys};

/// The parts of an array that go to one peer, and that come from it, each in one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// Another rank, which has a route back.
    pub peer: usize,
    /// What is sent, in order.
    pub send: Vec<Strided>,
    /// What is overwritten, in order. It overlaps nothing else that any route sends or receives.
    pub receive: Vec<Strided>,
}

/// A set of routes, ready to run.
#[derive(Debug)]
pub struct Direct {
    array_bytes: usize,
    legs: Vec<Leg>,
}

#[derive(Debug)]
struct Leg {
    peer: usize,
    handle: Handle,
    send: Option<Datatype>,
    receive: Option<Datatype>,
    sending: Option<Request>,
    receiving: Option<Request>,
}

impl Direct {
    /// Collective, after an agreement.
    pub fn connect(
        comm: &Communicator,
        site: Site,
        array_bytes: usize,
        routes: &[Route],
    ) -> Result<Self> {
        let total = |boxes: &[Strided]| -> usize {
            let len = |part: &Strided| part.len_within(array_bytes);
            boxes.iter().map(|part| len(part).expect("a route stays within its array")).sum()
        };
        let peers: Vec<_> = routes.iter().map(|route| (route.peer, total(&route.send))).collect();
        let leg = |((backend, theirs), route): ((Backend, usize), &Route)| {
            let Backend::Line(handle) = backend else {
                unreachable!("shared memory is not allowed")
            };
            let (peer, ours) = (route.peer, total(&route.receive));
            if ours != theirs {
                let message = format!("rank {peer} sends {theirs} bytes where {ours} are expected");
                return Err(error(ErrorKind::Length, message));
            }
            let (send, receive) =
                (Datatype::of_boxes(&route.send)?, Datatype::of_boxes(&route.receive)?);
            Ok(Leg { peer, handle, send, receive, sending: None, receiving: None })
        };
        let legs = handshake::link(comm.members(), site, &peers, None)
            .and_then(|links| links.into_iter().zip(routes).map(leg).collect());
        Ok(Self { array_bytes, legs: agree(comm, &Call::new(site), legs)? })
    }

    /// Runs every route. The peers must be doing the same.
    pub fn exchange<T: Element>(&mut self, site: Site, array: &mut [T]) -> Result<()> {
        assert_eq!(size_of_val(array), self.array_bytes);
        sys::check_alive()?;
        self.check_open()?;
        // SAFETY: `transfer` neither unwinds nor returns before every request has ended. `connect`
        // checked that each datatype lies within an array of this length, and matches the peer's.
        unsafe {
            Landing::over(array).fill(|array| {
                or_abort(self.transfer(site, array));
                Ok(())
            })?;
        }
        self.check_open()
    }

    fn check_open(&self) -> Result<()> {
        self.legs.iter().try_for_each(|leg| leg.handle.line.borrow().check_open())
    }

    /// # Safety
    /// `array` must be valid for `array_bytes`, and left to MPI for good if this fails.
    unsafe fn transfer(&mut self, site: Site, array: *mut [u8]) -> Result<()> {
        for Leg { handle, receive, receiving, .. } in &mut self.legs {
            // SAFETY: the part is within the array and as long as the peer's, and we wait below.
            let start = |part| unsafe { handle.line.borrow().receive_into(array, part) };
            *receiving = receive.as_ref().map(start).transpose()?;
        }
        for Leg { handle, send, sending, .. } in &mut self.legs {
            // SAFETY: the part is within the array and not empty, and we wait below.
            let start = |part| unsafe { handle.line.borrow().send_from(array, part) };
            *sending = send.as_ref().map(start).transpose()?;
        }
        for leg in &mut self.legs {
            for request in leg.receiving.iter_mut().chain(&mut leg.sending) {
                wait_until(site, Some(leg.peer), || request.test())?;
            }
            if let Some(request) = &leg.receiving {
                leg.handle.line.borrow_mut().received(request.bytes(leg.receive.as_ref())?);
            }
        }
        Ok(())
    }
}
