//! Derived datatypes: strided boxes, and runs of bytes too long for an `int` to count.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mpi::ffi::{self, MPI_Aint, MPI_Datatype};

use super::int;
use crate::error::Result;

static CHUNK_LIMIT: AtomicUsize = AtomicUsize::new(1 << 30);

/// The most bytes that one count, displacement or total given to MPI may stand for, and that one
/// of our own messages holds: some networks refuse a message of 2 GiB.
#[inline]
pub fn chunk_limit() -> usize {
    CHUNK_LIMIT.load(Relaxed)
}

/// Lowers the limit, so that tests reach the large-count paths with small data.
///
/// # Safety
/// Every rank must set the same limit between the same two collective calls.
pub unsafe fn set_chunk_limit(bytes: usize) {
    CHUNK_LIMIT.store(bytes.clamp(1, 1 << 30), Relaxed);
}

/// A box of bytes within an array: equal runs, repeated along some axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    /// Where the first run starts.
    pub offset: usize,
    /// The length of a run.
    pub run: usize,
    /// The count and the stride of each axis, slowest first.
    pub axes: Vec<(usize, isize)>,
}

impl Strided {
    /// The number of bytes in the box, if it all lies within an array of `array_bytes`.
    pub(crate) fn len_within(&self, array_bytes: usize) -> Option<usize> {
        let len = self.axes.iter().try_fold(self.run, |len, axis| len.checked_mul(axis.0))?;
        if len == 0 {
            return Some(0);
        }
        let (mut low, mut high) = (self.offset, self.offset.checked_add(self.run)?);
        for &(count, stride) in &self.axes {
            let reach = stride.unsigned_abs().checked_mul(count - 1)?;
            if stride < 0 {
                low = low.checked_sub(reach)?;
            } else {
                high = high.checked_add(reach)?;
            }
        }
        (high <= array_bytes).then_some(len)
    }
}

/// A committed datatype of bytes. It may be dropped while a request still uses it.
#[derive(Debug)]
pub(crate) struct Datatype(MPI_Datatype, PhantomData<*mut ()>);

#[inline]
pub(super) fn byte() -> MPI_Datatype {
    // SAFETY: a constant of the C library.
    unsafe { ffi::RSMPI_UINT8_T }
}

impl Datatype {
    /// # Safety
    /// If it succeeds, `create` must leave a new datatype.
    unsafe fn create(create: impl FnOnce(&mut MPI_Datatype) -> Result<()>) -> Result<Self> {
        let mut raw = byte();
        create(&mut raw)?;
        // SAFETY: the datatype is new.
        unsafe { mpi!(MPI_Type_commit(&mut raw)) }?;
        Ok(Self(raw, PhantomData))
    }

    pub(super) fn contiguous(len: usize) -> Result<Self> {
        let len = int(len)?;
        // SAFETY: the call makes a new datatype from a predefined one.
        unsafe { Self::create(|new| mpi!(MPI_Type_contiguous(len, byte(), new))) }
    }

    /// A run of any length.
    fn run(len: usize) -> Result<Self> {
        let chunk = chunk_limit();
        if len <= chunk {
            return Self::contiguous(len);
        }
        let chunks = Self::contiguous(chunk)?.repeat(len / chunk, chunk as isize)?;
        match len % chunk {
            0 => Ok(chunks),
            rest => Self::join(&[(0, chunks), (len - rest, Self::contiguous(rest)?)]),
        }
    }

    fn repeat(&self, count: usize, stride: isize) -> Result<Self> {
        let (count, stride) = (int(count)?, stride as MPI_Aint);
        // Open MPI 4.1 takes a stride of -1 byte for "none given", and steps forwards.
        if stride == -1 {
            let offsets: Vec<MPI_Aint> = (0..count).map(|index| -(index as MPI_Aint)).collect();
            // SAFETY: there are `count` offsets, and the call makes a new datatype from a live one.
            return unsafe {
                let offsets = offsets.as_ptr();
                Self::create(|new| {
                    mpi!(MPI_Type_create_hindexed_block(count, 1, offsets, self.0, new))
                })
            };
        }
        // SAFETY: the call makes a new datatype from a live one.
        unsafe { Self::create(|new| mpi!(MPI_Type_create_hvector(count, 1, stride, self.0, new))) }
    }

    fn join(parts: &[(usize, Self)]) -> Result<Self> {
        let count = int(parts.len())?;
        let ones: Vec<c_int> = vec![1; parts.len()];
        let (offsets, types): (Vec<_>, Vec<_>) =
            parts.iter().map(|(offset, part)| (*offset as MPI_Aint, part.0)).unzip();
        // SAFETY: the three arrays have `count` entries, and the datatypes in the last are live.
        unsafe {
            let (ones, offsets, types) = (ones.as_ptr(), offsets.as_ptr(), types.as_ptr());
            Self::create(|new| mpi!(MPI_Type_create_struct(count, ones, offsets, types, new)))
        }
    }

    /// The boxes one after another, or `None` if they are all empty.
    pub(crate) fn of_boxes(boxes: &[Strided]) -> Result<Option<Self>> {
        let mut parts = Vec::new();
        for Strided { offset, run, axes } in boxes {
            if *run > 0 && axes.iter().all(|axis| axis.0 > 0) {
                let mut part = Self::run(*run)?;
                for &(count, stride) in axes.iter().rev() {
                    part = part.repeat(count, stride)?;
                }
                parts.push((*offset, part));
            }
        }
        if parts.is_empty() { Ok(None) } else { Self::join(&parts).map(Some) }
    }

    /// `len` bytes, at least one, then a gap, then one more byte: `len + 2` bytes of memory in all.
    /// Open MPI stops at the end of such a receive, where it would overrun a contiguous one.
    pub(super) fn with_gap(len: usize) -> Result<Self> {
        assert!(len > 0);
        Self::join(&[(0, Self::run(len)?), (len + 1, Self::contiguous(1)?)])
    }

    pub(super) fn raw(&self) -> MPI_Datatype {
        self.0
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        // SAFETY: we own the handle. MPI keeps the type for as long as a request needs it.
        let _ = unsafe { mpi!(MPI_Type_free(&mut self.0)) };
    }
}

/// Calls `transfer` with the count and datatype of a buffer of `len` bytes: all of it, or only the
/// bytes that `layout` selects.
#[inline]
pub(super) fn described(
    len: usize,
    layout: Option<&Datatype>,
    transfer: impl FnOnce(c_int, MPI_Datatype) -> Result<()>,
) -> Result<()> {
    match layout {
        Some(layout) => transfer(1, layout.0),
        None if len <= chunk_limit() => transfer(len as c_int, byte()),
        None => transfer(1, Datatype::run(len)?.0),
    }
}
