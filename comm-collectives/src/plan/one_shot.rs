//! The long one-shot all-reduce, through channels that its communicator keeps.

use comm_core::internal::stream::CHUNK_BYTES;
use comm_core::internal::{Lifecycle, Site, attachment};
use comm_core::{Communicator, Element, Result};

use super::halving;
use super::stream::{Stream, Vectors};
use crate::op::Combine;

/// Whether `all_reduce` is the way. The same on all ranks. Without shared memory, MPI's own
/// algorithms know the network better.
pub(crate) fn suits<T>(comm: &Communicator) -> bool {
    comm.size() > 1 && comm.uses_shared_memory() && size_of::<T>() <= CHUNK_BYTES
}

/// Reduces `input`, or else what `output` holds, into `output`.
///
/// # Safety
/// The ranks have just agreed on the element and the length, which `input` and `output` both have.
pub(crate) unsafe fn all_reduce<T: Element>(
    comm: &Communicator,
    site: Site,
    op: &dyn Combine<T>,
    mut input: Option<&[T]>,
    output: &mut [T],
) -> Result<()> {
    let stream: &Lifecycle<Stream> = attachment(comm, || {
        let moves = halving::fastest(comm.rank(), comm.size());
        Stream::connect(comm, site, moves, CHUNK_BYTES).map(Lifecycle::new)
    })?;
    // After a run that was cut short, `finish` gives its error again and takes no step.
    if !stream.is_running() {
        stream.begin().rewind();
    }
    if let Some(input) = input.take_if(|_| !stream.work().can_read_input(output.len())) {
        output.copy_from_slice(input);
    }
    let input = input.map(|input| std::ptr::from_ref(input).cast_mut());
    let vectors = Vectors { input, buffer: output, scratch: &mut [] };
    // SAFETY: both slices are borrowed until the run has ended, and this schedule has no join.
    stream.finish(site, |stream| unsafe { stream.advance(vectors, op) })
}
