//! Multigrid for the pressure: Poisson's equation on the cells of a square that nothing can leave.
//!
//! Each level has half as many cells along each axis, rounded up. Where that rounds, the last cell is
//! narrower than the others, so the equation is written as a balance of flows through faces.

use comm_halo::{Array, Boundary, Decomposition, Halo, Layout, Result};
use comm_reproducible::ExactSum;

/// A solve ends when the residual's norm is this small beside the source's.
const TOLERANCE: f64 = 1e-5;

/// Jacobi's method damps rough errors best with this weight.
const WEIGHT: f64 = 0.8;

pub(crate) struct Level {
    /// Fills the ghosts of `solution`.
    pub(crate) halo: Halo<f64, 2>,
    /// Fetches the cells of `residual` that a coarse cell covers beyond the tile.
    children: Halo<f64, 2>,
    /// For the faces across each axis: their length over the distance between their two cells.
    conductance: [Array<f64, 2>; 2],
    /// What a sweep adds to a cell for each unit of its residual.
    gain: Array<f64, 2>,
    pub(crate) solution: Array<f64, 2>,
    pub(crate) source: Array<f64, 2>,
    residual: Array<f64, 2>,
}

impl Level {
    /// A level whose cells are `side` of the `finest` level's wide.
    fn new(cells: &Decomposition<2>, side: isize, finest: isize) -> Result<Self> {
        let width = |i: isize| (finest - i * side).min(side) as f64;
        let conductance = |axis: usize| -> Result<Array<f64, 2>> {
            let faces = Layout::from(&cells.staggered([axis])?).padded([(0, 1); 2]);
            let mut faces = Array::new(faces, 0.0)?;
            for (face, _) in faces.padded().cells() {
                let (i, along) = (face[axis], face[1 - axis]);
                if i > 0 && width(i) > 0.0 {
                    faces[face] = 2.0 * width(along) / (width(i - 1) + width(i));
                }
            }
            Ok(faces)
        };
        let halo = Halo::builder(cells).boundary(Boundary::Mirror).build()?;
        let children = Halo::builder(cells).widths([(0, 1); 2]).build()?;
        let (solution, residual) = (Array::new(&halo, 0.0)?, Array::new(&children, 0.0)?);
        let (source, mut gain) = (Array::new(cells, 0.0)?, Array::new(cells, 0.0)?);
        let [cy, cx] = [conductance(0)?, conductance(1)?];
        gain.fill_with(|[y, x]| {
            -WEIGHT / (cy[[y, x]] + cy[[y + 1, x]] + cx[[y, x]] + cx[[y, x + 1]])
        });
        Ok(Self { halo, children, conductance: [cy, cx], gain, solution, source, residual })
    }

    fn update_residual(&mut self) -> Result<()> {
        self.halo.exchange(&mut self.solution)?;
        for row in self.source.owned().rows() {
            let [p, below, above, left, right] =
                self.solution.stencil(row, [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]);
            let [c_below, c_above] = self.conductance[0].stencil(row, [[0, 0], [1, 0]]);
            let [c_left, c_right] = self.conductance[1].stencil(row, [[0, 0], [0, 1]]);
            let (source, residual) = (self.source.row(row), self.residual.row_mut(row));
            for i in 0..row.len() {
                let vertical = c_below[i] * (below[i] - p[i]) + c_above[i] * (above[i] - p[i]);
                let horizontal = c_left[i] * (left[i] - p[i]) + c_right[i] * (right[i] - p[i]);
                residual[i] = source[i] - (vertical + horizontal);
            }
        }
        Ok(())
    }

    /// One sweep of Jacobi's method, from the residual as it stands.
    fn relax(&mut self) {
        for row in self.source.owned().rows() {
            let (gain, residual) = (self.gain.row(row), self.residual.row(row));
            for (i, p) in self.solution.row_mut(row).iter_mut().enumerate() {
                *p += gain[i] * residual[i];
            }
        }
    }

    /// One V-cycle. The residual must be up to date.
    fn cycle(&mut self, coarser: &mut [Self]) -> Result<()> {
        for _ in 0..2 {
            self.relax();
            self.update_residual()?;
        }
        if let Some((coarse, coarser)) = coarser.split_first_mut() {
            self.restrict(coarse)?;
            coarse.cycle(coarser)?;
            self.correct(coarse)?;
            self.update_residual()?;
        }
        self.relax();
        self.update_residual()?;
        self.relax();
        Ok(())
    }

    /// Sets `coarse` the problem of finding this level's error, from a first guess of zero.
    fn restrict(&mut self, coarse: &mut Self) -> Result<()> {
        self.children.exchange(&mut self.residual)?;
        coarse.solution.fill(0.0);
        for row in coarse.source.owned().rows() {
            let [a, b, c, d] = self.residual.finer(row, [2, 2], [[0, 0], [0, 1], [1, 0], [1, 1]]);
            for (i, sum) in coarse.source.row_mut(row).iter_mut().enumerate() {
                *sum = (a[i] + b[i]) + (c[i] + d[i]);
            }
            coarse.residual.row_mut(row).copy_from_slice(coarse.source.row(row));
        }
        Ok(())
    }

    /// Adds the solution of `coarse`, interpolated bilinearly.
    fn correct(&mut self, coarse: &mut Self) -> Result<()> {
        coarse.halo.exchange(&mut coarse.solution)?;
        for row in self.source.owned().rows() {
            for (dy, weight) in [(-1, 0.0625), (0, 0.125), (1, 0.0625)] {
                let [a, b, c] = coarse.solution.coarser(row, [2, 2], [[dy, -1], [dy, 0], [dy, 1]]);
                for (i, p) in self.solution.row_mut(row).iter_mut().enumerate() {
                    *p += weight * (a[i] + 2.0 * b[i] + c[i]);
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Multigrid {
    pub(crate) finest: Level,
    coarser: Vec<Level>,
    sums: ExactSum<f64>,
}

impl Multigrid {
    pub(crate) fn new(cells: &Decomposition<2>) -> Result<Self> {
        let size = cells.shape()[0] as isize;
        let finest = Level::new(cells, 1, size)?;
        let (mut cells, mut coarser) = (cells.clone(), Vec::new());
        while cells.shape()[0] > 2 {
            cells = cells.coarsened([2, 2])?;
            coarser.push(Level::new(&cells, 2 << coarser.len(), size)?);
        }
        Ok(Self { finest, coarser, sums: ExactSum::new(cells.communicator())? })
    }

    /// Improves the finest level's solution, ghosts included, and returns the number of cycles.
    pub(crate) fn solve(&mut self) -> Result<usize> {
        let Self { finest, coarser, sums } = self;
        let target = TOLERANCE * sums.norm(finest.source.owned_rows())?;
        finest.update_residual()?;
        let mut cycles = 0;
        while cycles == 0 || sums.norm(finest.residual.owned_rows())? > target {
            finest.cycle(coarser)?;
            finest.update_residual()?;
            cycles += 1;
        }
        Ok(cycles)
    }
}
