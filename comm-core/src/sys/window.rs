//! An MPI-3 shared-memory window.

use std::ffi::c_int;
use std::ptr;

use mpi::ffi::{self, MPI_Aint, MPI_Win};

use super::comm::Comm;
use crate::error::{ErrorKind, Result, error};

/// One segment per rank of a node. Freeing waits for all of them, so dropping does not free.
#[derive(Debug)]
pub(crate) struct Window(MPI_Win);

impl Window {
    /// Collective over `node`, whose ranks must be able to share memory.
    pub(crate) fn allocate(node: &Comm, bytes: usize) -> Result<Self> {
        let mut base = ptr::null_mut::<u8>();
        // SAFETY: the handles are live, the strings end in NUL, and the outputs are ours.
        unsafe {
            let (mut info, mut window) = (ffi::RSMPI_INFO_NULL, ffi::RSMPI_WIN_NULL);
            mpi!(MPI_Info_create(&mut info))?;
            // Gives each rank whole pages, which the first touch places near it.
            mpi!(MPI_Info_set(info, c"alloc_shared_noncontig".as_ptr(), c"true".as_ptr()))?;
            let (size, base) = (bytes as MPI_Aint, (&raw mut base).cast());
            let made = mpi!(MPI_Win_allocate_shared(size, 1, info, node.raw(), base, &mut window));
            mpi!(MPI_Info_free(&mut info))?;
            made?;
            mpi!(MPI_Win_set_errhandler(window, ffi::RSMPI_ERRORS_RETURN))?;
            Self(window).unified()
        }
    }

    /// The standard defines plain loads and stores on a window only in the unified memory model.
    fn unified(self) -> Result<Self> {
        let (mut model, mut found) = (ptr::null::<c_int>(), 0);
        // SAFETY: the window is live, and the standard makes this attribute a pointer to an `int`.
        let unified = unsafe {
            let key = ffi::MPI_WIN_MODEL as c_int;
            mpi!(MPI_Win_get_attr(self.0, key, (&raw mut model).cast(), &mut found))?;
            found != 0 && *model == super::constants::win_unified()
        };
        if unified { Ok(self) } else { Err(error(ErrorKind::Mpi, "the window is not unified")) }
    }

    /// A rank's segment, as mapped in this process.
    pub(crate) fn segment(&self, node_rank: usize) -> Result<*mut [u8]> {
        let (mut size, mut unit, mut base) = (0, 0, ptr::null_mut::<u8>());
        // SAFETY: the window is live, and the call writes two integers and a pointer.
        unsafe {
            let (rank, base) = (node_rank as c_int, (&raw mut base).cast());
            mpi!(MPI_Win_shared_query(self.0, rank, &mut size, &mut unit, base))?;
        }
        Ok(ptr::slice_from_raw_parts_mut(base, size as usize))
    }

    /// Collective.
    ///
    /// # Safety
    /// Nothing may use a segment afterwards.
    pub(crate) unsafe fn free(mut self) -> Result<()> {
        // SAFETY: we own the window, and its memory is out of use.
        unsafe { mpi!(MPI_Win_free(&mut self.0)) }
    }
}
