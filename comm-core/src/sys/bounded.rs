//! A receive that is posted before the length of its message is known, and still overruns nothing.
//!
//! Open MPI writes all of a long message into a short, contiguous buffer before it reports the
//! truncation, so there the receive has a gap. MPICH stops at the end of any buffer, but 4.0 reports
//! the truncation to the error handler of `MPI_COMM_WORLD`, which is fatal.

use std::ffi::c_int;

use mpi::ffi;
use rustc_hash::FxHashMap;

use super::comm::Comm;
use super::constants::{err_truncate, is_mpich};
use super::datatype::Datatype;
use super::p2p::{Arrival, Pattern, Request};
use crate::error::Result;

/// The bytes past its capacity that a receive may overwrite.
pub(crate) const SPARE: usize = 3;

/// The datatypes of recent capacities.
#[derive(Debug, Default)]
pub(crate) struct Layouts(FxHashMap<usize, Datatype>);

impl Layouts {
    const MOST: usize = 256;

    #[inline]
    fn of(&mut self, capacity: usize) -> Result<&Datatype> {
        if self.0.len() > Self::MOST {
            self.0.clear();
        }
        Ok(match self.0.entry(capacity) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                new.insert(Datatype::with_gap(capacity.max(1))?)
            }
        })
    }
}

/// A receive in flight. Dropping it does not stop MPI from using the buffer.
#[derive(Debug)]
pub(crate) struct BoundedReceive(Request);

/// How a receive ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Received {
    /// The message's bytes are in the buffer, as far as its capacity.
    Whole(Arrival),
    /// The message was longer than the capacity. Only Open MPI says by how much; others give the
    /// number of bytes that they kept.
    Truncated(Arrival),
    Cancelled,
}

impl Received {
    pub(crate) fn arrival(self) -> Option<Arrival> {
        match self {
            Self::Whole(arrival) | Self::Truncated(arrival) => Some(arrival),
            Self::Cancelled => None,
        }
    }
}

impl BoundedReceive {
    /// # Safety
    /// `bytes`, and `SPARE` more after them, must be left to MPI until the receive ends.
    #[inline]
    pub(crate) unsafe fn start(
        comm: &Comm,
        bytes: *mut [u8],
        pattern: Pattern,
        layouts: &mut Layouts,
    ) -> Result<Self> {
        if is_mpich() {
            // SAFETY: the caller vouches for the buffer, and MPICH writes no further.
            return unsafe { comm.receive(bytes, None, pattern) }.map(Self);
        }
        let memory = std::ptr::slice_from_raw_parts_mut(bytes.cast(), bytes.len() + SPARE);
        // SAFETY: the layout ends within the spare bytes, and MPI writes no further.
        unsafe { comm.receive(memory, Some(layouts.of(bytes.len())?), pattern) }.map(Self)
    }

    /// Takes in a receive whose message is known to fit.
    pub(crate) fn of_probed(request: Request) -> Self {
        Self(request)
    }

    /// How the receive ended, if it has. Say so only once: it is over then, also after an error.
    #[inline]
    pub(crate) fn test(&mut self) -> Result<Option<Received>> {
        let tested = if is_mpich() {
            with_errors_returned(|| self.0.test_unchecked())?
        } else {
            self.0.test_unchecked()
        };
        let Some(code) = tested? else { return Ok(None) };
        if code != 0 && !is_truncation(code) {
            return Err(super::failure("MPI_Test", code));
        }
        let ended = if code == 0 { Received::Whole } else { Received::Truncated };
        Ok(Some(self.0.arrival()?.map_or(Received::Cancelled, ended)))
    }

    pub(crate) fn cancel(&mut self) -> Result<()> {
        self.0.cancel()
    }
}

#[cold]
fn is_truncation(code: c_int) -> bool {
    let mut class = 0;
    // SAFETY: the call writes one integer.
    unsafe { ffi::MPI_Error_class(code, &mut class) };
    class == err_truncate()
}

/// Runs `call` while the world's error handler returns errors.
fn with_errors_returned<R>(call: impl FnOnce() -> R) -> Result<R> {
    // SAFETY: the world is live while MPI runs, and the handler that we get is ours to free.
    unsafe {
        let (world, mut handler) = (ffi::RSMPI_COMM_WORLD, ffi::RSMPI_ERRORS_RETURN);
        mpi!(MPI_Comm_get_errhandler(world, &mut handler))?;
        mpi!(MPI_Comm_set_errhandler(world, ffi::RSMPI_ERRORS_RETURN))?;
        let result = call();
        mpi!(MPI_Comm_set_errhandler(world, handler))?;
        mpi!(MPI_Errhandler_free(&mut handler))?;
        Ok(result)
    }
}
