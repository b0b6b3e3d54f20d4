//! How two processes pass messages through shared memory. The memory is abstract, so that the tests
//! can run this very code under `loom`.
//!
//! Each end owns a mailbox of two slots, which it writes in turn and the peer reads. A slot is
//! published by a release store of its stamp, and handed back by a release store of the reader's
//! count. That count also rides on every message going the other way, so ends that take turns never
//! have to fetch it.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

pub(super) const SLOTS: u64 = 2;

/// A 64-bit word of a mailbox. All start at zero.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// By the owner: the low half of a slot's message number, and above it the message's length.
    Stamp(usize),
    /// By the owner: how many messages it had read when it wrote a slot.
    Receipt(usize),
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
    sent: u64,
    read: u64,
    /// How many of our messages the peer is known to have read.
    acknowledged: u64,
}

impl<M: Mailbox> End<M> {
    pub(super) fn new(ours: M, theirs: M) -> Self {
        Self { ours, theirs, sent: 0, read: 0, acknowledged: 0 }
    }

    /// If a slot is free, has `fill` write it and publishes it. `fill` alone has the slot meanwhile.
    #[inline]
    pub(super) fn try_send(&mut self, fill: impl FnOnce(&M, usize) -> u32) -> Result<bool, Closed> {
        if self.sent - self.acknowledged == SLOTS {
            let closed = is_closed(&self.ours);
            self.acknowledged = self.ours.load(Word::Read, Acquire);
            if self.sent - self.acknowledged == SLOTS {
                return if closed { Err(Closed) } else { Ok(false) };
            }
        }
        let slot = (self.sent % SLOTS) as usize;
        let len = fill(&self.ours, slot);
        self.sent += 1;
        self.ours.store(Word::Receipt(slot), self.read, Relaxed);
        self.ours.store(Word::Stamp(slot), u64::from(len) << 32 | self.sent & 0xFFFF_FFFF, Release);
        Ok(true)
    }

    /// The length of the next message, if it is there.
    #[inline]
    pub(super) fn arrived(&self) -> Result<Option<u32>, Closed> {
        // Checked first: whatever the peer sent before it closed is then visible below.
        let closed = is_closed(&self.ours);
        let stamp = self.theirs.load(Word::Stamp((self.read % SLOTS) as usize), Acquire);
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
        let slot = (self.read % SLOTS) as usize;
        self.acknowledged = self.acknowledged.max(self.theirs.load(Word::Receipt(slot), Relaxed));
        let value = read(&self.theirs, slot, len);
        self.read += 1;
        self.theirs.store(Word::Read, self.read, Release);
        Ok(Some(value))
    }

    /// The last use of this end.
    pub(super) fn close(&self) {
        self.theirs.store(Word::Closed, 1, Release);
    }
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
        words: [AtomicU64; 6],
        slots: [UnsafeCell<u32>; 2],
    }

    impl Model {
        fn word(&self, word: Word) -> &AtomicU64 {
            &self.words[match word {
                Word::Stamp(slot) => slot,
                Word::Receipt(slot) => 2 + slot,
                Word::Read => 4,
                Word::Closed => 5,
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

    fn check(first: fn(&mut Side), second: fn(&mut Side)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let (a, b) = (Arc::new(Model::default()), Arc::new(Model::default()));
            let mut other = End::new(b.clone(), a.clone());
            let peer = thread::spawn(move || second(&mut other));
            first(&mut End::new(a, b));
            peer.join().unwrap();
        });
    }

    #[test]
    fn a_fast_sender_never_overwrites_what_is_being_read() {
        check(
            |end| (1..=4).for_each(|value| send(end, value)),
            |end| (1..=4).for_each(|value| assert_eq!(receive(end), Ok(value))),
        );
    }

    #[test]
    fn receipts_on_messages_free_slots_safely() {
        fn swap(end: &mut Side) {
            for value in 1..=3 {
                send(end, value);
                assert_eq!(receive(end), Ok(value));
            }
        }
        check(swap, swap);
    }

    #[test]
    fn closing_loses_no_message_and_orders_the_reuse_of_memory() {
        check(
            |end| {
                send(end, 7);
                end.close();
                while !is_closed(&end.ours) {
                    thread::yield_now();
                }
                end.ours.write(0, 0);
            },
            |end| {
                assert_eq!(receive(end), Ok(7));
                assert_eq!(receive(end), Err(Closed));
                end.close();
            },
        );
    }
}
