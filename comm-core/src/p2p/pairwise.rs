//! One-off messages of the library's own, on the fabric.

use crate::Communicator;
use crate::agreement::{agree, call::Call};
use crate::communicator::{Members, check_rank};
use crate::element::Element;
use crate::error::Result;
use crate::fabric::tag;
use crate::landing::Landing;
use crate::runtime::or_abort;
use crate::wait::{Site, Waiter, wait_until};

/// Sends to some ranks and receives from some, messages of any size. This rank may be among them.
///
/// # Safety
/// The ranks have just agreed on a call. Each send has a receive of the same length at its peer, and
/// the other way round. The buffers to receive into are writable and overlap no other.
pub unsafe fn pairwise_exchange<'a>(
    comm: &Communicator,
    site: Site,
    sends: impl Iterator<Item = (usize, &'a [u8])>,
    receives: impl Iterator<Item = (usize, *mut [u8])>,
) {
    // SAFETY: the caller's promise.
    unsafe { exchange(comm.members(), site, sends, receives) }
}

/// # Safety
/// As for `pairwise_exchange`.
pub(crate) unsafe fn exchange<'a>(
    members: &Members,
    site: Site,
    sends: impl Iterator<Item = (usize, &'a [u8])>,
    receives: impl Iterator<Item = (usize, *mut [u8])>,
) {
    // Collected first, so that no code of the caller's can unwind past a request.
    let (sends, receives): (Vec<_>, Vec<_>) = (sends.collect(), receives.collect());
    let comm = &members.fabric.comm;
    let mut requests = Vec::new();
    for (peer, bytes) in receives.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        // SAFETY: the message has this length, and we wait for it below or end the job.
        let request = unsafe { comm.receive(bytes, None, members.in_fabric[peer], tag::PAIRWISE) };
        requests.push((peer, or_abort(request)));
    }
    for (peer, bytes) in sends.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        // SAFETY: we wait for it below or end the job.
        let request = unsafe { comm.send(bytes, None, members.in_fabric[peer], tag::PAIRWISE) };
        requests.push((peer, or_abort(request)));
    }
    for (peer, mut request) in requests {
        or_abort(wait_until(site, Some(peer), || request.test()));
    }
}

/// Delivers messages to ranks that do not know who sends to them. Collective. Returns what came,
/// ordered by source, and for one source as it was sent.
///
/// This is the non-blocking consensus of Hoefler, Siebert and Lumsdaine: a rank whose sends have all
/// been matched enters a barrier, and keeps receiving until the barrier completes.
#[doc(hidden)]
pub fn sparse_exchange<T: Element>(
    comm: &Communicator,
    call: &Call<'_>,
    outgoing: &[(usize, &[T])],
) -> Result<Vec<(usize, Vec<T>)>> {
    agree(comm, call, outgoing.iter().try_for_each(|&(to, _)| check_rank(comm, to)))?;
    // A rank that gave up halfway would leave the others waiting, and MPI with its borrowed slices.
    Ok(or_abort(consensus(comm, call.site, outgoing)))
}

/// The job must end if this fails.
fn consensus<T: Element>(
    comm: &Communicator,
    site: Site,
    outgoing: &[(usize, &[T])],
) -> Result<Vec<(usize, Vec<T>)>> {
    let members = comm.members();
    let fabric = &members.fabric.comm;
    let mut sends = Vec::new();
    for &(to, values) in outgoing {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        // SAFETY: the barrier below starts only when every send has ended.
        let request =
            unsafe { fabric.send_synchronously(bytes, members.in_fabric[to], tag::SPARSE) };
        sends.push((to, request?));
    }
    let (mut incoming, mut barrier, mut waiter) = (Vec::new(), None, Waiter::new(site));
    loop {
        while let Some(next) = fabric.probe(None, Some(tag::SPARSE))? {
            let source = members.rank_of(next.source);
            let landing = Landing::fresh(super::count::<T>(next)?)?;
            // SAFETY: the probe gave the length, and the landing is exactly that long.
            let values = unsafe { super::receive_probed(fabric, site, source, next, landing) }?;
            incoming.push((source, values));
        }
        while sends.last_mut().map(|(_, request)| request.test()).transpose()? == Some(true) {
            sends.pop();
        }
        if sends.is_empty() && barrier.is_none() {
            barrier = Some(comm.sys().start_barrier()?);
        }
        if barrier.as_mut().map(|barrier| barrier.test()).transpose()? == Some(true) {
            incoming.sort_by_key(|&(source, _)| source);
            return Ok(incoming);
        }
        waiter.pause(sends.last().map(|&(to, _)| to));
    }
}
