//! A blocking exchange over MPI whose messages are a header and a few long runs of the user's array.
//!
//! The header and each run are MPI messages of their own, however they are sent, so an end that works
//! in place meets one that uses the channel's buffers. Runs are received in place only once the
//! peer's header has shown that they are the ones expected.

use std::ops::Range;

use super::mpi_link::Runs;
use super::{Backend, Channel};
use crate::element::{Element, elements};
use crate::error::Result;
use crate::progress::site::{Awaiting, Site};
use crate::progress::wait::Waiter;
use crate::sys;
use crate::sys::exit::{abort_on_panic, or_abort};

impl Channel {
    /// Prepares a new channel for [`exchange_in_place`], with the ranges of bytes that it sends and
    /// receives after a header. The peer must name ranges of the same lengths, the other way round.
    /// False at both ends if the channel is in shared memory, or its messages are too long.
    pub fn allow_in_place(
        &mut self,
        header: usize,
        send: Vec<Range<usize>>,
        receive: Vec<Range<usize>>,
    ) -> bool {
        let Backend::Mpi(handle) = &self.backend else { return false };
        handle.link.borrow_mut().cut_into(header, Runs { send, receive })
    }
}

/// Sends `header` and its runs of `array` over each of `channels`, and waits until the answers are
/// there. One with the same header has then filled its runs, and only that header is left to be
/// received. Any other message, and the error if the peer has left, is left whole.
///
/// The channels allow this and have no message expected or unread. No run that is received overlaps
/// another run.
pub fn exchange_in_place<'a, T: Element>(
    site: Site,
    header: &'static [u8],
    array: &mut [T],
    channels: impl Iterator<Item = &'a Channel> + Clone,
) -> Result<()> {
    sys::check_alive()?;
    let links = channels.map(|channel| match &channel.backend {
        Backend::Mpi(handle) => &handle.link,
        Backend::Shared(_) => unreachable!("only MPI takes a loan"),
    });
    let bytes = std::ptr::slice_from_raw_parts_mut(array.as_mut_ptr().cast(), size_of_val(array));
    abort_on_panic(|| {
        for link in links.clone() {
            // SAFETY: the array is ours, and nothing returns or unwinds until the loans have ended.
            or_abort(unsafe { link.borrow_mut().lend_runs(header, bytes) });
        }
        let mut waiter = Waiter::new(site, Awaiting::Channel);
        loop {
            let mut late = None;
            for mut link in links.clone().map(|link| link.borrow_mut()) {
                // SAFETY: as above.
                if !or_abort(unsafe { link.try_reclaim_runs(header, bytes) }) {
                    late = late.or(Some(link.to.peer));
                }
            }
            if late.is_none() {
                break;
            }
            waiter.pause(late);
        }
        for link in links {
            for run in &link.borrow().runs.receive {
                // SAFETY: the bytes are initialised, and MPI has let go. Invalid ones cannot be left
                // where the user would see them.
                or_abort(elements::<T>(&unsafe { &*bytes }[run.clone()]));
            }
        }
    });
    Ok(())
}
