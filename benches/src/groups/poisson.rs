//! One iteration of the `poisson` example's own solver, beside the same kernels on raw MPI.

// The example's files, which find each other through `super`.
#[path = "../../../comm-halo/examples/poisson/kernels.rs"]
mod kernels;
#[path = "../../../comm-halo/examples/poisson/problem.rs"]
mod problem;
#[path = "../../../comm-halo/examples/poisson/solver.rs"]
mod solver;

use std::ffi::c_int;
use std::mem::replace;

use comm_core::Communicator;
use comm_halo::Halo;
use comm_reproducible::{IndexMap, TreeReduce};
use mpi::ffi;

use crate::{Race, Suite, raw};
use kernels::{apply, descend, row_dot, turn};
use problem::Problem;
use solver::Solver;

/// The solve starts again after this many steps, well before the residual underflows.
const STEPS: usize = 800;

pub(super) fn register(suite: &mut Suite) {
    let mut add = |group, shape: [usize; 2], target, body: fn(&Communicator, Race<'_>, Solver)| {
        let [rows, columns] = shape;
        let name = if rows == columns { rows.to_string() } else { format!("{rows}x{columns}") };
        suite.case(group, name).target(target).body(move |world, race| {
            body(world, race, Solver::new(world, Problem { shape }, false).unwrap());
        });
    };
    add("poisson", [256; 2], Some(0.8), example);
    add("poisson", [2048; 2], Some(0.9), example);
    add("poisson_fused", [256; 2], None, example_against_fused);
    add("poisson_fused", [2048; 2], None, example_against_fused);
    // Why the example sums exactly. On two ranks this shape is cut into short, unaligned rows.
    add("poisson_exact", [190, 257], None, example);
    for shape in [[190, 257], [256; 2], [2048; 2]] {
        add("poisson_tree", shape, None, with_the_tree);
    }
}

fn example(world: &Communicator, race: Race<'_>, solver: Solver) {
    compare(world, race, solver, |solver| solver.step().unwrap(), descend_then_square);
}

/// A harder baseline, which no longer runs the same loops as the example.
fn example_against_fused(world: &Communicator, race: Race<'_>, solver: Solver) {
    compare(world, race, solver, |solver| solver.step().unwrap(), descend_and_square);
}

/// The example's step with the other reproducible reduction.
fn with_the_tree(world: &Communicator, race: Race<'_>, solver: Solver) {
    let ranges = solver.halo.decomposition().owned_ranges();
    let mut tree = TreeReduce::new(&IndexMap::from_local_ranges(world, ranges).unwrap()).unwrap();
    let step = |Solver { halo, u, r, rr, p, ap, .. }: &mut Solver| {
        halo.exchange(p).unwrap();
        let alpha = *rr / tree.dot(halo.owned_rows(p), apply(halo, p, ap)).unwrap();
        descend(halo, alpha, ap, r);
        let next = tree.dot(halo.owned_rows(r), halo.owned_rows(r)).unwrap();
        turn(halo, [alpha, next / replace(rr, next)], r, p, u);
    };
    compare(world, race, solver, step, descend_then_square);
}

/// How a baseline updates the residual and finds this rank's share of its squared norm.
type Descent = fn(&Halo<f64, 2>, f64, &[f64], &mut [f64]) -> f64;

fn descend_then_square(halo: &Halo<f64, 2>, alpha: f64, ap: &[f64], r: &mut [f64]) -> f64 {
    descend(halo, alpha, ap, r);
    halo.owned_rows(r).map(|r| row_dot((r, r))).sum()
}

/// One loop, so the update hides behind the additions' latency and `r` is read once.
fn descend_and_square(halo: &Halo<f64, 2>, alpha: f64, ap: &[f64], r: &mut [f64]) -> f64 {
    let square = |(r, ap): (&mut f64, &f64)| {
        *r -= alpha * ap;
        *r * *r
    };
    let rows = halo.owned_rows_mut(r).zip(halo.owned_rows(ap));
    rows.map(|(r, ap)| r.iter_mut().zip(ap).map(square).sum::<f64>()).sum()
}

/// A solve that never ends. All entrants advance the same one, so they see the same data and memory.
struct Solve {
    solver: Solver,
    first: (Vec<f64>, f64),
    steps: usize,
}

impl Solve {
    fn rewind(&mut self) {
        self.solver.r.copy_from_slice(&self.first.0);
        self.solver.p.copy_from_slice(&self.first.0);
        (self.solver.rr, self.steps) = (self.first.1, 0);
    }

    fn next(&mut self) -> &mut Solver {
        if self.steps == STEPS {
            self.rewind();
        }
        self.steps += 1;
        &mut self.solver
    }
}

fn compare(
    world: &Communicator,
    race: Race<'_>,
    solver: Solver,
    mut ours: impl FnMut(&mut Solver),
    descent: Descent,
) {
    let mut borders = Borders::new(&solver.halo);
    let solve = Solve { first: (solver.r.clone(), solver.rr), solver, steps: 0 };
    let mut agreed = None;
    race.ours(solve, |solve| ours(solve.next()))
        .baseline("hand-written MPI", |solve| {
            let Solver { halo, u, r, rr, p, ap, .. } = solve.next();
            borders.exchange(world, p);
            let local = halo.owned_rows(p).zip(apply(halo, p, ap)).map(row_dot).sum();
            let alpha = *rr / raw::sum(world, local);
            let next = raw::sum(world, descent(halo, alpha, ap, r));
            turn(halo, [alpha, next / replace(rr, next)], r, p, u);
        })
        .check_and_time(|solve, entrant| {
            solve.rewind();
            (0..8).for_each(|_| entrant.run(solve));
            let (before, after) = (solve.first.1.sqrt(), solve.solver.residual());
            let difference = after / *agreed.get_or_insert(after) - 1.0;
            let right = after < before / 4.0 && difference.abs() < 1e-10;
            assert!(right, "{} takes the residual from {before} to {after}", entrant.name());
        });
}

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
struct Borders {
    sides: Vec<Border>,
    requests: Vec<ffi::MPI_Request>,
}

impl Borders {
    fn new(halo: &Halo<f64, 2>) -> Self {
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

    fn exchange(&mut self, world: &Communicator, cells: &mut [f64]) {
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
