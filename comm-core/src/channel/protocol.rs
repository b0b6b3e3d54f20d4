//! How two processes pass messages through shared memory. The memory is abstract, so that the tests
//! can run this very code under `loom`.
//!
//! Each end owns a mailbox of two slots. A message is published by a release store of its slot's
//! stamp. How the slot comes back to a writer depends on the [`Flow`]:
//!
//! - `Free`: the owner writes its slots in turn, and the reader hands each back by a release store of
//!   its count.
//! - `Paired`: the reader keeps the slot, and writes its own next message there. Reading has just
//!   pulled those cache lines over, so this saves the trip that would take them back for writing:
//!   more than half the cost of a message.

use std::sync::atomic::Ordering::{self, Acquire, Release};

pub(super) const SLOTS: u64 = 2;

/// How the two ends of a channel take turns. Both must say the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Either end sends when it likes, with up to two messages outstanding.
    Free,
    /// An end sends its message `n + 1` only after it has received message `n`. Much faster within a
    /// node, if both ends have the same capacity.
    Paired,
}

/// A 64-bit word of a mailbox. All start at zero.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// By the slot's writer: the low half of the message's number, and above it the message's length.
    Stamp(usize),
    /// By the peer: how many messages it has read.
    Read,
    /// By the peer: nonzero once it will never touch either mailbox again.
    Closed,
}

pub(super) trait Mailbox {
    fn load(&self, word: Word, order: Ordering) -> u64;
    fn store(&self, word: Word, value: u64, order: Ordering);
}

/// The peer has closed its end, and what was asked for will never come.
#[derive(Debug, PartialEq)]
pub(super) struct Closed;

#[derive(Debug)]
pub(super) struct End<M> {
    pub(super) ours: M,
    theirs: M,
    flow: Flow,
    sent: u64,
    read: u64,
    /// How many of our messages the peer is known to have read.
    acknowledged: u64,
}

impl<M: Mailbox> End<M> {
    pub(super) fn new(ours: M, theirs: M, flow: Flow) -> Self {
        Self { ours, theirs, flow, sent: 0, read: 0, acknowledged: 0 }
    }

    /// The mailbox and the slot of a message, by its number and its sender's and receiver's mailboxes.
    #[inline]
    fn place<'a>(&self, number: u64, sender: &'a M, receiver: &'a M) -> (&'a M, usize) {
        match self.flow {
            Flow::Free => (sender, (number % SLOTS) as usize),
            Flow::Paired => (if number.is_multiple_of(2) { sender } else { receiver }, 0),
        }
    }

    /// If a slot is free, has `fill` write it and publishes it. `fill` alone has the slot meanwhile.
    #[inline]
    pub(super) fn try_send(&mut self, fill: impl FnOnce(&M, usize) -> u32) -> Result<bool, Closed> {
        if self.flow == Flow::Paired {
            if self.read < self.sent {
                return Ok(false);
            }
        } else if self.sent - self.acknowledged == SLOTS {
            let closed = is_closed(&self.ours);
            self.acknowledged = self.ours.load(Word::Read, Acquire);
            if self.sent - self.acknowledged == SLOTS {
                return if closed { Err(Closed) } else { Ok(false) };
            }
        }
        let (mailbox, slot) = self.place(self.sent, &self.ours, &self.theirs);
        let len = fill(mailbox, slot);
        self.sent += 1;
        mailbox.store(Word::Stamp(slot), u64::from(len) << 32 | self.sent & 0xFFFF_FFFF, Release);
        Ok(true)
    }

    /// The length of the next message, if it is there.
    #[inline]
    pub(super) fn arrived(&self) -> Result<Option<u32>, Closed> {
        // Checked first: whatever the peer sent before it closed is then visible below.
        let closed = is_closed(&self.ours);
        let (mailbox, slot) = self.place(self.read, &self.theirs, &self.ours);
        let stamp = mailbox.load(Word::Stamp(slot), Acquire);
        if stamp as u32 == (self.read + 1) as u32 {
            return Ok(Some((stamp >> 32) as u32));
        }
        if closed { Err(Closed) } else { Ok(None) }
    }

    /// If a message is there, passes its slot and length to `read`. Nothing writes it meanwhile.
    #[inline]
    pub(super) fn try_receive<R>(
        &mut self,
        read: impl FnOnce(&M, usize, u32) -> R,
    ) -> Result<Option<R>, Closed> {
        let Some(len) = self.arrived()? else { return Ok(None) };
        let (mailbox, slot) = self.place(self.read, &self.theirs, &self.ours);
        let value = read(mailbox, slot, len);
        self.read += 1;
        if self.flow == Flow::Free {
            self.theirs.store(Word::Read, self.read, Release);
        }
        Ok(Some(value))
    }
}

/// The last use of the end whose peer owns `theirs`.
pub(super) fn close(theirs: &impl Mailbox) {
    theirs.store(Word::Closed, 1, Release);
}

/// Whether the peer is done with `ours`. Once we have closed too, its memory can be used again.
#[inline]
pub(super) fn is_closed(ours: &impl Mailbox) -> bool {
    ours.load(Word::Closed, Acquire) != 0
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;
    use loom::thread;

    use super::*;

    /// `loom` fails a test in which two accesses to a slot are not ordered.
    #[derive(Default)]
    struct Model {
        words: [AtomicU64; 4],
        slots: [UnsafeCell<u32>; 2],
    }

    impl Model {
        fn word(&self, word: Word) -> &AtomicU64 {
            &self.words[match word {
                Word::Stamp(slot) => slot,
                Word::Read => 2,
                Word::Closed => 3,
            }]
        }

        fn write(&self, slot: usize, value: u32) {
            // SAFETY: `loom` panics before an access that would race.
            self.slots[slot].with_mut(|slot| unsafe { *slot = value });
        }
    }

    impl Mailbox for Arc<Model> {
        fn load(&self, word: Word, order: Ordering) -> u64 {
            self.word(word).load(order)
        }

        fn store(&self, word: Word, value: u64, order: Ordering) {
            self.word(word).store(value, order);
        }
    }

    type Side = End<Arc<Model>>;

    fn send(end: &mut Side, value: u32) {
        let fill = |mailbox: &Arc<Model>, slot| {
            mailbox.write(slot, value);
            value + 100
        };
        while !end.try_send(fill).unwrap() {
            thread::yield_now();
        }
    }

    fn receive(end: &mut Side) -> Result<u32, Closed> {
        loop {
            // SAFETY: `loom` panics before an access that would race.
            let read = end.try_receive(|m, slot, len| (m.slots[slot].with(|v| unsafe { *v }), len));
            if let Some((value, len)) = read? {
                assert_eq!(len, value + 100);
                return Ok(value);
            }
            thread::yield_now();
        }
    }

    fn check(flow: Flow, first: fn(&mut Side), second: fn(&mut Side)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let (a, b) = (Arc::new(Model::default()), Arc::new(Model::default()));
            let mut other = End::new(b.clone(), a.clone(), flow);
            let peer = thread::spawn(move || second(&mut other));
            first(&mut End::new(a, b, flow));
            peer.join().unwrap();
        });
    }

    #[test]
    fn a_fast_sender_never_overwrites_what_is_being_read() {
        check(
            Flow::Free,
            |end| (1..=4).for_each(|value| send(end, value)),
            |end| (1..=4).for_each(|value| assert_eq!(receive(end), Ok(value))),
        );
    }

    #[test]
    fn ends_that_take_turns_never_race() {
        fn swap(end: &mut Side) {
            for value in 1..=3 {
                send(end, value);
                assert_eq!(receive(end), Ok(value));
            }
        }
        fn answer(end: &mut Side) {
            for value in 1..=3 {
                assert_eq!(receive(end), Ok(value));
                send(end, value);
            }
        }
        check(Flow::Free, swap, swap);
        check(Flow::Paired, swap, swap);
        check(Flow::Paired, swap, answer);
    }

    #[test]
    fn closing_loses_no_message_and_orders_the_reuse_of_memory() {
        /// Closes, and once the peer has too, writes all its own slots as their next user would.
        fn leave(end: &mut Side) {
            close(&end.theirs);
            while !is_closed(&end.ours) {
                thread::yield_now();
            }
            (0..2).for_each(|slot| end.ours.write(slot, 0));
        }
        for flow in [Flow::Free, Flow::Paired] {
            check(
                flow,
                |end| {
                    send(end, 7);
                    leave(end);
                },
                |end| {
                    assert_eq!(receive(end), Ok(7));
                    assert_eq!(receive(end), Err(Closed));
                    leave(end);
                },
            );
        }
        // A paired end's second message lies in the mailbox of the peer, who may have closed.
        check(
            Flow::Paired,
            |end| {
                send(end, 1);
                leave(end);
            },
            |end| {
                send(end, 2);
                assert_eq!(receive(end), Ok(1));
                send(end, 3);
                assert_eq!(receive(end), Err(Closed));
                leave(end);
            },
        );
    }
}
