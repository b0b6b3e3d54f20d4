//! Incompressible flow in a unit square whose lid moves at 1, by Chorin's projection method.
//!
//! Axes are `[y][x]`. The pressure lives in the cells, and each component of the velocity on the
//! faces across its own axis.

use std::cmp::max_by;

use comm_halo::op::{Max, Min};
use comm_halo::{
    Array, Boundary, Collectives, Communicator, Decomposition, Halo, List, Region, Result, Side,
    Wrap::Bounded,
};

use super::multigrid::Multigrid;

/// One cell along each axis.
const UNIT: [[isize; 2]; 2] = [[1, 0], [0, 1]];

pub(crate) struct Flow {
    pub(crate) cells: Decomposition<2>,
    pub(crate) halo: Halo<List<f64>, 2>,
    /// `[v, u]`.
    pub(crate) velocity: [Array<f64, 2>; 2],
    next: [Array<f64, 2>; 2],
    /// Solves for the pressure times `dt / h`, whose differences are changes in velocity.
    pub(crate) pressure: Multigrid,
    pub(crate) reynolds: f64,
    pub(crate) steps: u64,
    /// The greatest accelerations of the two components in the last step, added. NaN is greatest.
    pub(crate) change: f64,
}

impl Flow {
    /// A fluid at rest.
    pub(crate) fn new(world: &Communicator, size: usize, reynolds: f64) -> Result<Self> {
        let cells = Decomposition::balanced(world, [size; 2], [Bounded; 2])?;
        let no_slip = Boundary::odd_mirror(0.0);
        let v = Halo::builder(&cells.staggered([0])?).boundary(no_slip);
        let u = Halo::builder(&cells.staggered([1])?).boundary(no_slip);
        let halo = Halo::join([v, u.boundary_at(0, Side::High, Boundary::odd_mirror(1.0))])?;
        let at_rest = || -> Result<_> {
            Ok([Array::new(halo.field(0), 0.0)?, Array::new(halo.field(1), 0.0)?])
        };
        let (velocity, next, pressure) = (at_rest()?, at_rest()?, Multigrid::new(&cells)?);
        Ok(Self { cells, halo, velocity, next, pressure, reynolds, steps: 0, change: f64::MAX })
    }

    pub(crate) fn size(&self) -> usize {
        self.cells.shape()[0]
    }

    /// Whether less than a hundredth would change in the time that diffusion takes to cross the square.
    pub(crate) fn is_steady(&self) -> bool {
        self.change * self.reynolds < 0.01
    }

    /// Within the limits of stability that diffusion and advection set.
    pub(crate) fn time_step(&self) -> f64 {
        let h = 1.0 / self.size() as f64;
        (0.2 * h * h * self.reynolds).min(1.0 / self.reynolds)
    }

    /// Advances by one time step, and returns the number of multigrid cycles in it.
    pub(crate) fn step(&mut self) -> Result<usize> {
        self.halo.exchange(&mut self.velocity)?;
        self.predict(0);
        self.predict(1);

        self.halo.exchange(&mut self.next)?;
        let outflow = &mut self.pressure.finest.source;
        for row in outflow.owned().rows() {
            let [below, above] = self.next[0].stencil(row, [[0, 0], UNIT[0]]);
            let [left, right] = self.next[1].stencil(row, [[0, 0], UNIT[1]]);
            for (i, net) in outflow.row_mut(row).iter_mut().enumerate() {
                *net = (above[i] - below[i]) + (right[i] - left[i]);
            }
        }
        let cycles = self.pressure.solve()?;

        let changes = [self.project(0), self.project(1)];
        let [v, u] = self.cells.communicator().all_reduce(&changes, Max)?;
        self.change = (v + u) / self.time_step();
        self.steps += 1;
        Ok(cycles)
    }

    /// This rank's faces across `axis`, but for those that are walls.
    fn inner_faces(&self, axis: usize) -> Region<2> {
        self.velocity[axis].owned().within(UNIT[axis].map(|first| first..self.size() as isize))
    }

    /// Moves one component on by advection and diffusion alone, into `next`.
    fn predict(&mut self, axis: usize) {
        let (n, dt) = (self.size() as f64, self.time_step());
        let (advection, diffusion) = (0.25 * dt * n, dt * n * n / self.reynolds);
        let ([ay, ax], [by, bx]) = (UNIT[axis], UNIT[1 - axis]);
        for row in self.inner_faces(axis).rows() {
            let [w, behind, ahead, low, high] = self.velocity[axis]
                .stencil(row, [[0, 0], [-ay, -ax], [ay, ax], [-by, -bx], [by, bx]]);
            let [low_0, low_1, high_0, high_1] = self.velocity[1 - axis]
                .stencil(row, [[-ay, -ax], [0, 0], [by - ay, bx - ax], [by, bx]]);
            for (i, next) in self.next[axis].row_mut(row).iter_mut().enumerate() {
                let (front, back) = (w[i] + ahead[i], w[i] + behind[i]);
                let sideways = (w[i] + high[i]) * (high_0[i] + high_1[i])
                    - (w[i] + low[i]) * (low_0[i] + low_1[i]);
                let curvature = (ahead[i] + behind[i]) + (high[i] + low[i]) - 4.0 * w[i];
                *next = w[i] - advection * (front * front - back * back + sideways)
                    + diffusion * curvature;
            }
        }
    }

    /// Takes the pressure's gradient off one component of `next`, and returns the greatest change.
    fn project(&mut self, axis: usize) -> f64 {
        let mut change = 0.0_f64;
        for row in self.inner_faces(axis).rows() {
            let [ahead, behind] =
                self.pressure.finest.solution.stencil(row, [[0, 0], UNIT[axis].map(|n| -n)]);
            let next = self.next[axis].row(row);
            for (i, w) in self.velocity[axis].row_mut(row).iter_mut().enumerate() {
                let new = next[i] - (ahead[i] - behind[i]);
                change = max_by(change, (new - *w).abs(), f64::total_cmp);
                *w = new;
            }
        }
        change
    }

    /// The least horizontal velocity on the vertical centre line.
    pub(crate) fn least_u(&mut self) -> Result<f64> {
        self.halo.exchange(&mut self.velocity)?;
        let (u, n) = (&self.velocity[1], self.size() as isize);
        let centre = u.owned().within([0..n, n / 2..n / 2 + 1]).cells();
        let least = centre.map(|([y, x], _)| 0.5 * (u[[y, x]] + u[[y, n - x]]));
        self.cells.communicator().all_reduce(&least.fold(f64::INFINITY, f64::min), Min)
    }
}
