//! The baseline's halo exchange.

use std::ffi::c_int;

use comm_core::Communicator;
use comm_halo::Halo;
use mpi::ffi;

/// One side of a tile that has a neighbour: `count` cells, `stride` apart.
struct Border {
    peer: c_int,
    count: usize,
    stride: usize,
    owned: usize,
    ghosts: usize,
    /// A column's packed cells, outgoing and incoming. A row travels as it lies.
    packed: Option<[Vec<f64>; 2]>,
}

/// The hand-written exchange: one message for each side of a tile on a bounded grid.
pub(super) struct Borders {
    sides: Vec<Border>,
    requests: Vec<ffi::MPI_Request>,
}

impl Borders {
    pub(super) fn new(halo: &Halo<f64, 2>) -> Self {
        let [rows, columns] = halo.owned().shape();
        let width = columns + 2;
        let (first, last_row, last_column) = (width + 1, rows * width + 1, width + columns);
        let sides = [
            ([-1, 0], columns, 1, first, first - width),
            ([1, 0], columns, 1, last_row, last_row + width),
            ([0, -1], rows, width, first, first - 1),
            ([0, 1], rows, width, last_column, last_column + 1),
        ];
        let border = |(offset, count, stride, owned, ghosts)| {
            let peer = halo.decomposition().cartesian().neighbour(offset)? as c_int;
            let packed = (stride > 1).then(|| [vec![0.0; count], vec![0.0; count]]);
            Some(Border { peer, count, stride, owned, ghosts, packed })
        };
        Self {
            sides: sides.into_iter().filter_map(border).collect(),
            requests: Vec::with_capacity(8),
        }
    }

    pub(super) fn exchange(&mut self, world: &Communicator, cells: &mut [f64]) {
        for side in &mut self.sides {
            assert!(side.owned.max(side.ghosts) + (side.count - 1) * side.stride < cells.len());
            if let Some([outgoing, _]) = &mut side.packed {
                let column = cells[side.owned..].iter().step_by(side.stride);
                outgoing.iter_mut().zip(column).for_each(|(packed, cell)| *packed = *cell);
            }
        }
        let (base, comm) = (cells.as_mut_ptr(), world.as_raw());
        // SAFETY: every buffer holds `count` doubles (see the assertion), none that is received into
        // overlaps another, and nothing touches them until `MPI_Waitall` has returned.
        unsafe {
            self.requests.clear();
            for Border { peer, count, owned, ghosts, packed, .. } in &mut self.sides {
                let [from, to] = match packed {
                    Some(buffers) => buffers.each_mut().map(Vec::as_mut_ptr),
                    None => [base.add(*owned), base.add(*ghosts)],
                };
                let (count, double) = (*count as c_int, ffi::RSMPI_DOUBLE);
                let [mut receive, mut send] = [ffi::RSMPI_REQUEST_NULL; 2];
                ffi::MPI_Irecv(to.cast(), count, double, *peer, 0, comm, &mut receive);
                ffi::MPI_Isend(from.cast(), count, double, *peer, 0, comm, &mut send);
                self.requests.extend([receive, send]);
            }
            let count = self.requests.len() as c_int;
            ffi::MPI_Waitall(count, self.requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
        }
        for side in &self.sides {
            if let Some([_, incoming]) = &side.packed {
                let column = cells[side.ghosts..].iter_mut().step_by(side.stride);
                column.zip(incoming).for_each(|(cell, packed)| *cell = *packed);
            }
        }
    }
}
