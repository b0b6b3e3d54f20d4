//! The trait for a device's memory, and the one way in which its copies are called.

use std::error::Error as StdError;
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytemuck::Zeroable;
use comm_core::internal::error;
use comm_core::internal::progress::panic_message;
use comm_core::{Element, ErrorKind, Result};

/// Elements in memory that the host can only copy to and from. Slices and `Vec`s implement it too.
///
/// The library copies ranges of up to 1 MiB, in ascending order, on the calling thread. A range is
/// never empty and lies within [`len`](Self::len). A copy must see the device's earlier work on the
/// buffer, and be complete when it returns. Its error, or its panic, becomes an
/// [`ErrorKind::Device`].
///
/// ```
/// use comm_collectives::device::DeviceBuffer;
/// use std::error::Error;
/// # struct Memory(Vec<f32>);
/// # impl Memory {
/// #     fn download(&self, at: usize, to: &mut [f32]) -> Result<(), Box<dyn Error>> { self.0.copy_to_host(at, to) }
/// #     fn upload(&mut self, at: usize, from: &[f32]) -> Result<(), Box<dyn Error>> { self.0.copy_from_host(at, from) }
/// # }
///
/// struct Field {
///     memory: Memory, // your driver's handle
///     len: usize,
/// }
///
/// impl DeviceBuffer for Field {
///     type Item = f32;
///
///     fn len(&self) -> usize {
///         self.len
///     }
///     fn copy_to_host(&self, start: usize, host: &mut [f32]) -> Result<(), Box<dyn Error>> {
///         self.memory.download(start, host)
///     }
///     fn copy_from_host(&mut self, start: usize, host: &[f32]) -> Result<(), Box<dyn Error>> {
///         self.memory.upload(start, host)
///     }
/// }
/// # use comm_collectives::device::DeviceCalls;
/// # fn main() -> std::process::ExitCode { comm_collectives::run(|world| {
/// #     let mut field = Field { memory: Memory(vec![0.0; 3]), len: 3 };
/// #     world.device_all_reduce_into(&vec![2.0; 3], &mut field, comm_collectives::op::Max)?;
/// #     Ok(assert_eq!(field.memory.0, [2.0; 3]))
/// # }) }
/// ```
pub trait DeviceBuffer {
    /// The type of the elements, which have at most 1 MiB each.
    type Item: Element + Zeroable;

    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether there are none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `host` with the elements from the index `start` on.
    ///
    /// # Errors
    /// Whatever the device reports.
    fn copy_to_host(&self, start: usize, host: &mut [Self::Item]) -> Result<(), Box<dyn StdError>>;

    /// Overwrites the elements from the index `start` on with `host`.
    ///
    /// # Errors
    /// Whatever the device reports.
    fn copy_from_host(
        &mut self,
        start: usize,
        host: &[Self::Item],
    ) -> Result<(), Box<dyn StdError>>;
}

/// Refuses `count` elements from `start` on, unless a buffer of `len` has them.
#[inline]
pub(super) fn check_range(start: usize, count: usize, len: usize) -> Result<()> {
    if start <= len && count <= len - start {
        return Ok(());
    }
    let message = format!("{count} elements from {start} on are not within a buffer of {len}");
    Err(error(ErrorKind::Length, message))
}

macro_rules! host_memory {
    ($($type:ty),*) => {$(
        impl<T: Element + Zeroable> DeviceBuffer for $type {
            type Item = T;

            fn len(&self) -> usize {
                <[T]>::len(self)
            }

            fn copy_to_host(&self, start: usize, host: &mut [T]) -> Result<(), Box<dyn StdError>> {
                check_range(start, host.len(), <[T]>::len(self))?;
                host.copy_from_slice(&self[start..][..host.len()]);
                Ok(())
            }

            fn copy_from_host(&mut self, start: usize, host: &[T]) -> Result<(), Box<dyn StdError>> {
                check_range(start, host.len(), <[T]>::len(self))?;
                self[start..][..host.len()].copy_from_slice(host);
                Ok(())
            }
        }
    )*};
}
host_memory!([T], Vec<T>);

#[inline]
pub(super) fn read<B: DeviceBuffer + ?Sized>(
    buffer: &B,
    start: usize,
    host: &mut [B::Item],
) -> Result<()> {
    guarded("from", start, host.len(), &mut || buffer.copy_to_host(start, host))
}

#[inline]
pub(super) fn write<B: DeviceBuffer + ?Sized>(
    buffer: &mut B,
    start: usize,
    host: &[B::Item],
) -> Result<()> {
    guarded("to", start, host.len(), &mut || buffer.copy_from_host(start, host))
}

/// Runs a copy. A panic must not leave the call, since the other ranks are in the middle of it.
fn guarded(
    direction: &str,
    start: usize,
    count: usize,
    copy: &mut dyn FnMut() -> Result<(), Box<dyn StdError>>,
) -> Result<()> {
    let what = match catch_unwind(AssertUnwindSafe(|| copy().map_err(|cause| with_causes(&*cause))))
    {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(cause)) => format!("failed: {cause}"),
        Err(payload) => format!("panicked: {}", panic_message(&*payload)),
    };
    let end = start + count;
    let message = format!("the copy of elements {start}..{end} {direction} the device {what}");
    Err(error(ErrorKind::Device, message))
}

#[cold]
fn with_causes(cause: &(dyn StdError + 'static)) -> String {
    let chain = successors(Some(cause), |&link| link.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
