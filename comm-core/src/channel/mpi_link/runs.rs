//! A link's part in an exchange in place: messages cut into a header and runs of the caller's array.

use std::iter::{once, repeat};
use std::ops::Range;
use std::ptr::from_ref;

use super::{Address, MpiLink, Runs, part, within};
use crate::error::Result;
use crate::progress::audit::note_event;

impl MpiLink {
    /// Cuts every message after its header and after each run, unless it is cut already. Before the
    /// first message.
    pub(in crate::channel) fn cut_into(&mut self, header: usize, runs: Runs) -> bool {
        assert!(self.sent == 0 && self.landed.is_none());
        if self.outward.parts() > 1 || self.inward.parts() > 1 {
            return false;
        }
        for (cut, runs) in [(&mut self.outward, &runs.send), (&mut self.inward, &runs.receive)] {
            let mut end = 0;
            for len in once(header).chain(runs.iter().map(Range::len)) {
                end += len;
                assert!(len > 0 && end <= cut.capacity);
                cut.edges.extend((end < cut.capacity).then_some(end));
            }
        }
        self.reserve_requests();
        self.runs = runs;
        true
    }

    /// Starts to send `header` and the runs of `array`, and to receive the peer's header.
    ///
    /// # Safety
    /// The array is left to MPI until `try_reclaim_runs` says otherwise, and the job ends if this fails.
    pub(in crate::channel) unsafe fn lend_runs(
        &mut self,
        header: &'static [u8],
        array: *mut [u8],
    ) -> Result<()> {
        if self.has_hung_up() {
            return Ok(());
        }
        assert!(self.landed.is_none());
        let first = part(&self.inward.edges, 0, self.incoming.loan(self.inward.capacity));
        // SAFETY: as in `expect`.
        self.incoming.requests.push(unsafe { self.comm.receive(first, None, self.pattern()) }?);
        (self.landed, self.header_only) = (Some(0), true);

        let (slot, Address { peer, their_tag, .. }) = (&mut self.outgoing[0], self.to);
        // An earlier send is still running only if the peer has hung up since.
        if slot.requests.is_empty() {
            slot.number = self.sent;
        }
        assert_eq!(header.len(), self.outward.edges.first().map_or(header.len(), |&edge| edge));
        let runs = self.runs.send.iter().map(|run| within(array, run).cast_const());
        let parts = once(from_ref(header)).chain(runs).chain(repeat(from_ref(&header[..0])));
        for part in parts.take(self.outward.parts()) {
            // SAFETY: the header never changes, and the runs lie within the array.
            slot.requests.push(unsafe { self.comm.send(part, None, peer.in_network, their_tag) }?);
            self.sent += 1;
        }
        note_event();
        Ok(())
    }

    /// Whether MPI has let go of the array.
    ///
    /// # Safety
    /// As for `lend_runs`, which had the same arguments.
    pub(in crate::channel) unsafe fn try_reclaim_runs(
        &mut self,
        header: &[u8],
        array: *mut [u8],
    ) -> Result<bool> {
        if self.header_only {
            if self.has_landed()? {
                let expected = bytemuck::cast_slice(&self.incoming.buffer).starts_with(header);
                let buffer = self.incoming.loan(self.inward.capacity);
                for index in 1..self.inward.parts() {
                    let run = self.runs.receive.get(index - 1).filter(|_| expected);
                    let part =
                        run.map_or(part(&self.inward.edges, index, buffer), |it| within(array, it));
                    // SAFETY: a run is as long as its part, and the peer cuts in the same places.
                    let request = unsafe { self.comm.receive(part, None, self.pattern()) }?;
                    self.incoming.requests.push(request);
                }
            } else if self.is_exhausted() {
                // The peer takes up what we sent once we have hung up too.
                self.hang_up()?;
                self.withdraw()?;
            } else {
                return Ok(false);
            }
            self.header_only = false;
        }
        Ok(self.has_landed()? && self.is_sent()?)
    }
}
