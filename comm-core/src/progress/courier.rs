//! The monitors' own messages, which a rank reads only while it has nothing better to do.
//!
//! They are plain sends, and no receive is ever left posted. A non-blocking collective would be
//! simpler, but one that stays open slows every later call to MPI.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::error::Result;
use crate::sys::comm::Comm;
use crate::sys::p2p::{Arrival, Pattern, Request};

/// What a message is about. The discriminant is its tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject {
    Tally,
    Order,
    Accounts,
    Note,
    Table,
}

impl Subject {
    pub(super) fn pattern(self) -> Pattern {
        Pattern::tagged(self as u32)
    }
}

/// The tags below this one are the courier's.
pub(crate) const TAGS: u32 = Subject::Table as u32 + 1;

/// The most children of a rank in the tree that spans the network.
const FAN_OUT: usize = 8;

#[derive(Debug)]
pub(super) struct Courier {
    pub(super) comm: Rc<Comm>,
    outgoing: Vec<(Request, Vec<u8>)>,
    sent: BTreeMap<usize, u64>,
    received: u64,
}

/// A message and its sender.
pub(super) struct Letter {
    pub(super) from: usize,
    pub(super) bytes: Vec<u8>,
}

impl Courier {
    pub(super) fn new(comm: Rc<Comm>) -> Self {
        Self { comm, outgoing: Vec::new(), sent: BTreeMap::new(), received: 0 }
    }

    pub(super) fn parent(&self) -> Option<usize> {
        self.comm.rank.checked_sub(1).map(|before| before / FAN_OUT)
    }

    pub(super) fn children(&self) -> Range<usize> {
        let first = self.comm.rank * FAN_OUT + 1;
        first.min(self.comm.size)..(first + FAN_OUT).min(self.comm.size)
    }

    pub(super) fn send(&mut self, to: usize, subject: Subject, bytes: &[u8]) -> Result<()> {
        let bytes = bytes.to_vec();
        // SAFETY: the bytes stay in `outgoing` until the request has ended. `close` sees to that.
        let request = unsafe { self.comm.send(&bytes[..], None, to, subject as u32) }?;
        self.outgoing.push((request, bytes));
        *self.sent.entry(to).or_default() += 1;
        Ok(())
    }

    /// Whether all that was sent has gone.
    pub(super) fn try_flush(&mut self) -> Result<bool> {
        while let Some((request, _)) = self.outgoing.last_mut() {
            if !request.test()? {
                return Ok(false);
            }
            self.outgoing.pop();
        }
        Ok(true)
    }

    /// The next message on a subject, if one has come. Only a short one, or one whose sender is
    /// waiting for it to go, can be counted on to follow its envelope at once.
    pub(super) fn receive(&mut self, subject: Subject) -> Result<Option<Letter>> {
        let Some(Arrival { source, tag, bytes }) = self.comm.probe(subject.pattern())? else {
            return Ok(None);
        };
        let mut bytes = vec![0; bytes];
        // SAFETY: the probe gave the length, and the loop ends only with the request.
        let mut request =
            unsafe { self.comm.receive(&mut bytes[..], None, Pattern::exactly(source, tag)) }?;
        while !request.test()? {
            std::thread::yield_now();
        }
        self.received += 1;
        Ok(Some(Letter { from: source, bytes }))
    }

    /// Takes up the messages that nobody read, which MPI would complain of.
    ///
    /// # Safety
    /// Every rank must make this call next on the communicator.
    pub(super) unsafe fn close(&mut self) -> Result<()> {
        let mut counts = vec![0; self.comm.size];
        self.sent.iter().for_each(|(&to, &count)| counts[to] = count);
        // SAFETY: all ranks are here, with a count for each.
        unsafe { self.comm.sum_in_place(&mut counts) }?;
        while !self.try_flush()? || self.received < counts[self.comm.rank] {
            for subject in [Subject::Tally, Subject::Order, Subject::Accounts, Subject::Note] {
                self.receive(subject)?;
            }
            std::thread::yield_now();
        }
        Ok(())
    }
}
