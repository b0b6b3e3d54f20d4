//! The buffers of the `opencl3` crate.

use std::error::Error as StdError;
use std::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;
use comm_core::internal::error;
use comm_core::{Element, ErrorKind, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::memory::{Buffer, ClMem};
use opencl3::types::CL_BLOCKING;

use super::buffer::{DeviceBuffer, check_range};

/// A range of an OpenCL buffer, with the queue that copies it. Needs the `opencl` feature.
///
/// Each copy first waits for all that is in the queue, in order or not, so a call may follow the
/// launch of a kernel at once. The OpenCL library is loaded at run time.
///
/// ```no_run
/// use comm_collectives::device::opencl3::{command_queue::CommandQueue, memory::Buffer};
/// use comm_collectives::device::{DeviceCalls, OpenClSlice};
/// use comm_collectives::{Communicator, Complex, Result, op::Sum};
///
/// fn add_up(world: &Communicator, queue: &CommandQueue, state: &mut Buffer<Complex<f64>>) -> Result<()> {
///     world.device_all_reduce_in_place(&mut OpenClSlice::new(queue, state, ..)?, Sum)
/// }
/// ```
#[derive(Debug)]
pub struct OpenClSlice<'a, T> {
    queue: &'a CommandQueue,
    buffer: &'a mut Buffer<T>,
    range: Range<usize>,
}

impl<'a, T: Element + Pod> OpenClSlice<'a, T> {
    /// The elements of `buffer` in `range`, such as `..` or `..length`. Not collective.
    ///
    /// # Errors
    /// [`ErrorKind::Length`] if the buffer does not have that range, and [`ErrorKind::Device`] if
    /// the driver cannot tell its size.
    pub fn new(
        queue: &'a CommandQueue,
        buffer: &'a mut Buffer<T>,
        range: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let bytes = buffer.size().map_err(|cause| {
            error(ErrorKind::Device, format!("OpenCL cannot tell the size of a buffer: {cause}"))
        })?;
        let len = bytes / size_of::<T>();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            let message = format!("a buffer of {len} elements has no range {start}..{end}");
            return Err(error(ErrorKind::Length, message));
        }
        Ok(Self { queue, buffer, range: start..end })
    }

    /// Readies a copy of `count` elements, and gives its offset in bytes unless there are none,
    /// which OpenCL may refuse.
    fn ready(&self, start: usize, count: usize) -> Result<Option<usize>, Box<dyn StdError>> {
        check_range(start, count, self.range.len())?;
        self.queue.finish()?;
        Ok((count > 0).then(|| (self.range.start + start) * size_of::<T>()))
    }
}

impl<T: Element + Pod> DeviceBuffer for OpenClSlice<'_, T> {
    type Item = T;

    fn len(&self) -> usize {
        self.range.len()
    }

    fn copy_to_host(&self, start: usize, host: &mut [T]) -> Result<(), Box<dyn StdError>> {
        let Some(offset) = self.ready(start, host.len())? else { return Ok(()) };
        // SAFETY: the range lies within the buffer, the call blocks until it is done with `host`,
        // and any bytes are a valid `T`.
        unsafe { self.queue.enqueue_read_buffer(self.buffer, CL_BLOCKING, offset, host, &[]) }?;
        Ok(())
    }

    fn copy_from_host(&mut self, start: usize, host: &[T]) -> Result<(), Box<dyn StdError>> {
        let Some(offset) = self.ready(start, host.len())? else { return Ok(()) };
        // SAFETY: the range lies within the buffer, and the call blocks until it is done with `host`.
        let written = unsafe {
            self.queue.enqueue_write_buffer(self.buffer, CL_BLOCKING, offset, host, &[])
        }?;
        // A blocking write may return once the driver has a copy, before the device has.
        Ok(written.wait()?)
    }
}
