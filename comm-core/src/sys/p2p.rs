//! Non-blocking sends, receives and probes of bytes.

use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};

use super::comm::Comm;
use super::datatype::{Datatype, byte, described};
use super::{source, target};
use crate::error::Result;

/// The envelope of a message that has arrived.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) source: usize,
    pub(crate) tag: u32,
    pub(crate) bytes: usize,
}

/// An operation in flight. Dropping it does not stop MPI from using the buffer.
#[derive(Debug)]
pub(crate) struct Request {
    raw: MPI_Request,
    status: MPI_Status,
    done: bool,
    not_send: PhantomData<*mut ()>,
}

fn blank_status() -> MPI_Status {
    // SAFETY: a status is a C struct of integers.
    unsafe { std::mem::zeroed() }
}

impl Request {
    #[inline]
    fn start(start: impl FnOnce(&mut MPI_Request) -> Result<()>) -> Result<Self> {
        // SAFETY: a constant of the C library.
        let mut raw = unsafe { ffi::RSMPI_REQUEST_NULL };
        start(&mut raw)?;
        Ok(Self { raw, status: blank_status(), done: false, not_send: PhantomData })
    }

    /// # Safety
    /// `comm` must be live, and this the thread that started MPI.
    pub(crate) unsafe fn barrier(comm: MPI_Comm) -> Result<Self> {
        // SAFETY: the handle is live, and a barrier has no buffer.
        Self::start(|request| unsafe { mpi!(MPI_Ibarrier(comm, request)) })
    }

    /// Whether the operation is over. After an error it counts as over.
    #[inline]
    pub(crate) fn test(&mut self) -> Result<bool> {
        if !self.done {
            let mut flag = 0;
            // SAFETY: the request is active, and whoever started it keeps its buffer alive.
            let tested = unsafe { mpi!(MPI_Test(&mut self.raw, &mut flag, &mut self.status)) };
            self.done = flag != 0 || tested.is_err();
            tested?;
        }
        Ok(self.done)
    }

    /// The length of the message that a finished receive got.
    #[inline]
    pub(crate) fn bytes(&self, layout: Option<&Datatype>) -> Result<usize> {
        bytes(&self.status, layout)
    }

    /// Leaves the operation to MPI, which may use its buffer until the process ends.
    pub(crate) fn detach(mut self) {
        if !self.done {
            // SAFETY: the request is active, and is not used again.
            let _ = unsafe { mpi!(MPI_Request_free(&mut self.raw)) };
        }
    }
}

#[inline]
fn bytes(status: &MPI_Status, layout: Option<&Datatype>) -> Result<usize> {
    let mut count = 0;
    let datatype = layout.map_or(byte(), Datatype::raw);
    // SAFETY: the datatype is live, and the call reads a status and writes one integer.
    unsafe { mpi!(MPI_Get_elements_x(status, datatype, &mut count)) }?;
    Ok(count as usize)
}

impl Comm {
    /// Starts to send `bytes`, or the part of them that `layout` selects.
    ///
    /// # Safety
    /// Those bytes must lie within `bytes`, and stay readable and unchanged until the request ends.
    #[inline]
    pub(crate) unsafe fn send(
        &self,
        bytes: *const [u8],
        layout: Option<&Datatype>,
        to: usize,
        tag: u32,
    ) -> Result<Request> {
        let (start, to, tag) = (source(bytes), to as c_int, tag as c_int);
        Request::start(|request| {
            // SAFETY: the caller vouches for the buffer, and MPI checks the rank and the tag.
            described(bytes.len(), layout, |count, datatype| unsafe {
                mpi!(MPI_Isend(start, count, datatype, to, tag, self.raw(), request))
            })
        })
    }

    /// Starts a send that ends only once its receive has begun.
    ///
    /// # Safety
    /// `bytes` must stay readable and unchanged until the request ends.
    pub(crate) unsafe fn send_synchronously(
        &self,
        bytes: *const [u8],
        to: usize,
        tag: u32,
    ) -> Result<Request> {
        let (start, to, tag) = (source(bytes), to as c_int, tag as c_int);
        Request::start(|request| {
            // SAFETY: the caller vouches for the buffer, and MPI checks the rank and the tag.
            described(bytes.len(), None, |count, datatype| unsafe {
                mpi!(MPI_Issend(start, count, datatype, to, tag, self.raw(), request))
            })
        })
    }

    /// Starts to receive into `bytes`, or the part of them that `layout` selects.
    ///
    /// # Safety
    /// Those bytes must lie within `bytes`, and be left to MPI until the request ends. The message
    /// must be known to fit: Open MPI writes all of a longer one before it reports the truncation.
    #[inline]
    pub(crate) unsafe fn receive(
        &self,
        bytes: *mut [u8],
        layout: Option<&Datatype>,
        from: usize,
        tag: u32,
    ) -> Result<Request> {
        let (start, from, tag) = (target(bytes), from as c_int, tag as c_int);
        Request::start(|request| {
            // SAFETY: the caller vouches for the buffer and the message's length.
            described(bytes.len(), layout, |count, datatype| unsafe {
                mpi!(MPI_Irecv(start, count, datatype, from, tag, self.raw(), request))
            })
        })
    }

    /// The first waiting message from a rank with a tag, where `None` means any. Only one thread
    /// uses the communicator, so the next receive with that source and tag gets this very message.
    pub(crate) fn probe(&self, from: Option<usize>, tag: Option<u32>) -> Result<Option<Arrival>> {
        let (mut found, mut status) = (0, blank_status());
        // SAFETY: our handle is live, and the call writes a flag and a status.
        unsafe {
            let from = from.map_or(ffi::RSMPI_ANY_SOURCE, |rank| rank as c_int);
            let tag = tag.map_or(ffi::RSMPI_ANY_TAG, |tag| tag as c_int);
            mpi!(MPI_Iprobe(from, tag, self.raw(), &mut found, &mut status))?;
        }
        if found == 0 {
            return Ok(None);
        }
        let (source, tag) = (status.MPI_SOURCE as usize, status.MPI_TAG as u32);
        Ok(Some(Arrival { source, tag, bytes: bytes(&status, None)? }))
    }
}
