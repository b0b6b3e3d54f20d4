//! The `DeviceCalls` trait: the documentation of each call, and the lines that forward it.

use std::cell::RefCell;

use comm_core::internal::chunked::{Source, Target, exchange_chunked};
use comm_core::internal::progress::{Site, Span};
use comm_core::internal::sys::reduction::Pattern;
use comm_core::{Communicator, Envelope, Result, Select};

use super::buffer::{DeviceBuffer, read, write};
use super::collective::{self, Copies};
use crate::collectives::{reduction, sealed};
use crate::op::Op;
use crate::reduce::Reduction;

impl DeviceCalls for Communicator {}

/// Begins a call to which this rank brings `data`.
#[track_caller]
#[inline]
fn enter<D: DeviceBuffer + ?Sized>(name: &'static str, data: &D) -> Span {
    Site::here(name).enter(data.len().saturating_mul(size_of::<D::Item>()))
}

/// Passes `call` the copies of a buffer that is both read and written.
#[inline]
fn in_place<D: DeviceBuffer + ?Sized>(
    data: &mut D,
    call: impl FnOnce(Copies<'_, D::Item>) -> Result<()>,
) -> Result<()> {
    let (len, data) = (data.len(), RefCell::new(data));
    call(Copies {
        len,
        read: &|start, host| read(*data.borrow(), start, host),
        write: &mut |start, host| write(*data.borrow_mut(), start, host),
    })
}

#[inline]
fn reduce_into<D: DeviceBuffer + ?Sized, B: DeviceBuffer<Item = D::Item> + ?Sized>(
    reduction: &Reduction<'_, impl Op<D::Item>>,
    data: &D,
    output: &mut B,
) -> Result<()> {
    let room = output.len();
    let copies = Copies {
        len: data.len(),
        read: &|start, host| read(data, start, host),
        write: &mut |start, host| write(output, start, host),
    };
    collective::reduce(reduction, copies, Some(room))
}

/// The calls of a [`Communicator`] that take a [`DeviceBuffer`]. Each does what the host call does
/// whose name follows `device_`.
///
/// A device call pairs only with a device call. Against a host call, a collective one is an error
/// and a message is a deadlock, which is reported. No host receive or probe sees a device's message.
///
/// # Errors
/// The collective calls have those of [`Collectives`](crate::Collectives), and change no buffer
/// when they refuse their arguments. A copy that fails on any rank is the same
/// [`Device`](crate::ErrorKind::Device) error on all. The outputs may then be partly written, and
/// the communicator still works.
///
/// An element of more than 1 MiB is [`Limit`](crate::ErrorKind::Limit), in every call.
#[allow(clippy::missing_errors_doc, reason = "the trait documents those of the collective calls")]
pub trait DeviceCalls: sealed::Sealed {
    /// Overwrites `data` with the root's, which has the same length. Collective.
    #[track_caller]
    fn device_broadcast_in_place<D: DeviceBuffer + ?Sized>(
        &self,
        root: usize,
        data: &mut D,
    ) -> Result<()> {
        let span = enter("device_broadcast_in_place", data);
        in_place(data, |copies| collective::broadcast(self.comm(), span.site(), root, copies))
    }

    /// Combines every rank's `data`, element by element, into the root's `output`. Other ranks keep
    /// theirs, which may be empty. Collective.
    #[track_caller]
    fn device_reduce_into<D: DeviceBuffer + ?Sized, B: DeviceBuffer<Item = D::Item> + ?Sized>(
        &self,
        root: usize,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        let span = enter("device_reduce_into", data);
        reduce_into(&reduction(self.comm(), span, Pattern::Root(root), op), data, output)
    }

    /// [`device_reduce_into`](Self::device_reduce_into) over the root's `data`. Collective.
    #[track_caller]
    fn device_reduce_in_place<D: DeviceBuffer + ?Sized>(
        &self,
        root: usize,
        data: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        let span = enter("device_reduce_in_place", data);
        let reduction = reduction(self.comm(), span, Pattern::Root(root), op);
        in_place(data, |copies| collective::reduce(&reduction, copies, None))
    }

    /// Combines every rank's `data`, element by element, into every rank's `output`. The order of a
    /// float sum is unspecified. Collective.
    #[track_caller]
    fn device_all_reduce_into<
        D: DeviceBuffer + ?Sized,
        B: DeviceBuffer<Item = D::Item> + ?Sized,
    >(
        &self,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        let span = enter("device_all_reduce_into", data);
        reduce_into(&reduction(self.comm(), span, Pattern::All, op), data, output)
    }

    /// [`device_all_reduce_into`](Self::device_all_reduce_into) over `data`. Collective.
    #[track_caller]
    fn device_all_reduce_in_place<D: DeviceBuffer + ?Sized>(
        &self,
        data: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        let span = enter("device_all_reduce_in_place", data);
        let reduction = reduction(self.comm(), span, Pattern::All, op);
        in_place(data, |copies| collective::reduce(&reduction, copies, None))
    }

    /// Sends `data` to the rank `to`, and may wait until that receives it. Not collective.
    ///
    /// A message to this rank itself waits for its receive in host memory, whole.
    /// [`device_send_receive_into`](Self::device_send_receive_into) needs no such copy.
    ///
    /// # Errors
    /// `InvalidArgument` for a rank or a tag out of range. `Device` if a copy of `data` fails; the
    /// receive then fails too. `Limit` if there is no memory for a message to this rank itself.
    #[track_caller]
    fn device_send<D: DeviceBuffer + ?Sized>(&self, to: usize, tag: u32, data: &D) -> Result<()> {
        let span = enter("device_send", data);
        let source = Source { to, tag, len: data.len(), read: &|at, host| read(data, at, host) };
        exchange_chunked::<_, u8>(self.comm(), &span, Some(source), None).map(drop)
    }

    /// Waits for a device's message, and puts it at the start of `buffer`. A shorter message leaves
    /// the rest as it was; the envelope has its length. Not collective.
    ///
    /// # Errors
    /// `InvalidArgument` for a rank or a tag out of range. `Length` if the message is longer than
    /// `buffer`, and `InvalidData` if its elements have another type; `buffer` is then unchanged.
    /// `Device` if a copy fails here or at the sender; `buffer` may then be partly written. The rest
    /// of such a message is discarded, so that its sender goes on.
    #[track_caller]
    fn device_receive_into<B: DeviceBuffer + ?Sized>(
        &self,
        from: impl Into<Select<usize>>,
        tag: impl Into<Select<u32>>,
        buffer: &mut B,
    ) -> Result<Envelope> {
        let span = Site::here("device_receive_into").enter(0);
        let (from, tag, len) = (from.into(), tag.into(), buffer.len());
        let target = Target { from, tag, len, write: &mut |at, host| write(buffer, at, host) };
        let envelope = exchange_chunked::<u8, _>(self.comm(), &span, None, Some(target))?;
        Ok(envelope.expect("a receive has an envelope"))
    }

    /// Sends `data` to one rank while it receives from another into `buffer`, so that a ring or a
    /// shift cannot deadlock. `None` skips that half. Not collective.
    ///
    /// # Errors
    /// As for [`device_send`](Self::device_send) and
    /// [`device_receive_into`](Self::device_receive_into). If a copy fails in one half, the other is
    /// still carried out.
    #[track_caller]
    fn device_send_receive_into<D: DeviceBuffer + ?Sized, B: DeviceBuffer + ?Sized>(
        &self,
        to: Option<usize>,
        from: Option<usize>,
        tag: u32,
        data: &D,
        buffer: &mut B,
    ) -> Result<Option<Envelope>> {
        let (len, room) = (to.map_or(0, |_| data.len()), buffer.len());
        let bytes = len.saturating_mul(size_of::<D::Item>());
        let span = Site::here("device_send_receive_into").enter(bytes);
        let read = &|at, host: &mut [D::Item]| read(data, at, host);
        let write = &mut |at, host: &[B::Item]| write(buffer, at, host);
        let source = to.map(|to| Source { to, tag, len, read });
        let target =
            from.map(|from| Target { from: from.into(), tag: tag.into(), len: room, write });
        exchange_chunked(self.comm(), &span, source, target)
    }
}
