//! The baselines: halo exchanges on a torus, written straight on MPI with one message per direction.

use std::array::from_fn;
use std::ffi::c_int;
use std::ptr::copy_nonoverlapping;

use comm_topology::Decomposition;
use mpi::ffi;

/// How the cells of a direction get into their message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Subarrays,
    Packed,
    /// Packed, with persistent requests. They tie the exchange to the first array it is given.
    Persistent,
}

/// A box of the padded array, as planes of rows of adjacent cells.
#[derive(Clone, Copy)]
struct Face {
    offset: usize,
    shape: [usize; 3],
}

/// One end of a message.
struct End {
    face: Face,
    peer: c_int,
    /// Empty where MPI works on the array itself: through a datatype, or on a contiguous face.
    buffer: Vec<f64>,
    subarray: Option<ffi::MPI_Datatype>,
}

pub(super) struct ByHand {
    comm: ffi::MPI_Comm,
    padded: [usize; 3],
    /// By direction, which is also the tag.
    sends: Vec<End>,
    receives: Vec<End>,
    requests: Vec<ffi::MPI_Request>,
    style: Style,
    /// The array that the persistent requests point into, once they exist.
    bound: Option<*mut f64>,
}

impl ByHand {
    /// `tiles` must outlive the result.
    pub(super) fn new<const D: usize>(
        tiles: &Decomposition<D>,
        width: usize,
        style: Style,
    ) -> Self {
        let (comm, tile) = (tiles.communicator(), tiles.tile().map(|range| range.len()));
        // A 2D array is a single plane.
        let lifted = |values: [usize; D], unit| -> [usize; 3] {
            from_fn(|axis| (axis + D).checked_sub(3).map_or(unit, |axis| values[axis]))
        };
        let padded = lifted(tile.map(|n| n + 2 * width), 1);
        let end = |offset: [isize; D], ghosts: bool| {
            let start = from_fn(|axis| match (offset[axis], ghosts) {
                (-1, true) => 0,
                (1, true) => width + tile[axis],
                (1, false) => tile[axis],
                _ => width,
            });
            let shape = from_fn(|axis| if offset[axis] == 0 { tile[axis] } else { width });
            let peer = tiles.tiling().grid().neighbour(comm.rank(), offset).expect("a torus");
            End::new(padded, lifted(start, 0), lifted(shape, 1), peer, style)
        };
        let directions = || tiles.tiling().grid().neighbours(comm.rank()).map(|n| n.offset);
        let sends: Vec<_> = directions().map(|offset| end(offset, false)).collect();
        let receives = directions().map(|offset| end(offset.map(|step| -step), true)).collect();
        // SAFETY: a constant of the MPI library.
        let requests = vec![unsafe { ffi::RSMPI_REQUEST_NULL }; 2 * sends.len()];
        Self { comm: comm.as_raw(), padded, sends, receives, requests, style, bound: None }
    }

    pub(super) fn exchange(&mut self, array: &mut [f64]) {
        assert_eq!(array.len(), self.padded.iter().product::<usize>());
        let (array, count) = (array.as_mut_ptr(), self.requests.len() as c_int);
        let (comm, persistent) = (self.comm, self.style == Style::Persistent);
        let first = persistent && self.bound.is_none();
        assert!(!persistent || *self.bound.get_or_insert(array) == array);
        let (receiving, sending) = self.requests.split_at_mut(self.sends.len());
        // SAFETY: every face lies within the array, every buffer has its face's size, no ghost is in
        // two faces or is sent, and all requests end before the function does.
        unsafe {
            for ((tag, end), request) in (0..).zip(&mut self.receives).zip(receiving) {
                let (start, count, datatype) = end.message(array);
                if first {
                    ffi::MPI_Recv_init(start.cast(), count, datatype, end.peer, tag, comm, request);
                }
                if persistent {
                    ffi::MPI_Start(request);
                } else {
                    ffi::MPI_Irecv(start.cast(), count, datatype, end.peer, tag, comm, request);
                }
            }
            for ((tag, end), request) in (0..).zip(&mut self.sends).zip(sending) {
                end.copy::<true>(array, self.padded);
                let (start, count, datatype) = end.message(array);
                if first {
                    ffi::MPI_Send_init(start.cast(), count, datatype, end.peer, tag, comm, request);
                }
                if persistent {
                    ffi::MPI_Start(request);
                } else {
                    ffi::MPI_Isend(start.cast(), count, datatype, end.peer, tag, comm, request);
                }
            }
            ffi::MPI_Waitall(count, self.requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
            // Last packed, first unpacked: those cache lines and pages are the warmest.
            self.receives.iter_mut().rev().for_each(|end| end.copy::<false>(array, self.padded));
        }
    }
}

impl Drop for ByHand {
    fn drop(&mut self) {
        for request in self.requests.iter_mut().filter(|_| self.bound.is_some()) {
            // SAFETY: the request is persistent, ours and not active.
            unsafe { ffi::MPI_Request_free(request) };
        }
    }
}

impl End {
    fn new(
        padded: [usize; 3],
        start: [usize; 3],
        shape: [usize; 3],
        peer: usize,
        style: Style,
    ) -> Self {
        let face = Face { offset: (start[0] * padded[1] + start[1]) * padded[2] + start[2], shape };
        let mut end = Self { face, peer: peer as c_int, buffer: Vec::new(), subarray: None };
        if shape[0] * shape[1] == 1 {
            return end;
        }
        if style != Style::Subarrays {
            end.buffer = vec![0.0; shape.iter().product()];
            return end;
        }
        let [padded, shape, start] = [padded, shape, start].map(|list| list.map(|n| n as c_int));
        // SAFETY: the three lists have three entries, and describe a box within the array.
        unsafe {
            let (order, mut subarray) = (ffi::MPI_ORDER_C as c_int, ffi::RSMPI_DATATYPE_NULL);
            let [padded, shape, start] = [&padded, &shape, &start].map(|list| list.as_ptr());
            let double = ffi::RSMPI_DOUBLE;
            ffi::MPI_Type_create_subarray(3, padded, shape, start, order, double, &mut subarray);
            ffi::MPI_Type_commit(&mut subarray);
            end.subarray = Some(subarray);
        }
        end
    }

    fn message(&mut self, array: *mut f64) -> (*mut f64, c_int, ffi::MPI_Datatype) {
        // SAFETY: a constant of the MPI library.
        let (double, cells) =
            (unsafe { ffi::RSMPI_DOUBLE }, self.face.shape.iter().product::<usize>());
        match self.subarray {
            Some(subarray) => (array, 1, subarray),
            None if self.buffer.is_empty() => {
                (array.wrapping_add(self.face.offset), cells as c_int, double)
            }
            None => (self.buffer.as_mut_ptr(), cells as c_int, double),
        }
    }

    /// Packs or unpacks the buffer, if there is one. Rows of one or two cells get loops of their own.
    ///
    /// # Safety
    /// `array` must be valid for a `padded` array.
    unsafe fn copy<const PACK: bool>(&mut self, array: *mut f64, padded: [usize; 3]) {
        if self.buffer.is_empty() {
            return;
        }
        let (Face { offset, shape: [planes, rows, len] }, buffer) =
            (self.face, self.buffer.as_mut_ptr());
        macro_rules! rows_of {
            ($len:expr) => {
                for plane in 0..planes {
                    for row in 0..rows {
                        let cells = array.add(offset + (plane * padded[1] + row) * padded[2]);
                        let packed = buffer.add((plane * rows + row) * $len);
                        let (from, to) = if PACK { (cells, packed) } else { (packed, cells) };
                        copy_nonoverlapping(from, to, $len);
                    }
                }
            };
        }
        // SAFETY: the face lies within the array, and the buffer has the face's size.
        unsafe {
            match len {
                1 => rows_of!(1),
                2 => rows_of!(2),
                _ => rows_of!(len),
            }
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        if let Some(subarray) = &mut self.subarray {
            // SAFETY: the datatype is ours, and no request uses it.
            unsafe { ffi::MPI_Type_free(subarray) };
        }
    }
}
