//! Conjugate gradients. Its only communication is one halo exchange and two dot products a step.

use comm_collectives::{Collectives, op::Sum};
use comm_halo::{Communicator, Decomposition, Halo, Result, Wrap::Bounded};
use comm_reproducible::ExactSum;

use super::kernels::{apply, descend, row_dot, turn};
use super::problem::Problem;

/// The one choice that decides whether the answer depends on the number of ranks.
enum Sums {
    Reproducible(Box<ExactSum<f64>>),
    Plain(Communicator),
}

impl Sums {
    fn dot<'a>(
        &mut self,
        x: impl Iterator<Item = &'a [f64]>,
        y: impl Iterator<Item = &'a [f64]>,
    ) -> Result<f64> {
        match self {
            Self::Reproducible(exact) => exact.dot(x, y),
            Self::Plain(world) => world.all_reduce(&x.zip(y).map(row_dot).sum::<f64>(), Sum),
        }
    }
}

pub(crate) struct Solver {
    pub(crate) halo: Halo<f64, 2>,
    sums: Sums,
    /// The solution so far.
    pub(crate) u: Vec<f64>,
    /// The residual, and its squared norm.
    pub(crate) r: Vec<f64>,
    pub(crate) rr: f64,
    /// The search direction, and A times it.
    pub(crate) p: Vec<f64>,
    pub(crate) ap: Vec<f64>,
}

impl Solver {
    pub(crate) fn new(world: &Communicator, problem: Problem, plain: bool) -> Result<Self> {
        let tiles = Decomposition::balanced(world, problem.shape, [Bounded; 2])?;
        let halo = Halo::builder(&tiles).width(1).corners(false).build()?;
        let field = || halo.allocate(0.0);
        let (mut u, mut r, mut p, ap) = (field()?, field()?, field()?, field()?);
        let mut sums = if plain {
            Sums::Plain(world.clone())
        } else {
            Sums::Reproducible(Box::new(ExactSum::new(world)?))
        };

        // The first guess is zero, within walls that hold the known solution. An exchange leaves the
        // ghosts beyond a bounded axis untouched, so the search direction's walls stay zero.
        for (cell, at) in halo.padded().cells() {
            if (0..2).any(|axis| !(0..problem.shape[axis] as isize).contains(&cell[axis])) {
                u[at] = problem.solution(cell);
            }
        }
        apply(&halo, &u, &mut r).for_each(drop);
        for (cell, at) in halo.owned().cells() {
            r[at] = problem.source(cell) - r[at];
        }
        p.copy_from_slice(&r);
        let rr = sums.dot(halo.owned_rows(&r), halo.owned_rows(&r))?;
        Ok(Self { halo, sums, u, r, rr, p, ap })
    }

    pub(crate) fn step(&mut self) -> Result<()> {
        let Self { halo, sums, u, r, rr, p, ap } = self;
        halo.exchange(p)?;
        let alpha = *rr / sums.dot(halo.owned_rows(p), apply(halo, p, ap))?;
        descend(halo, alpha, ap, r);
        let next = sums.dot(halo.owned_rows(r), halo.owned_rows(r))?;
        turn(halo, [alpha, next / *rr], r, p, u);
        *rr = next;
        Ok(())
    }

    /// The residual's norm.
    pub(crate) fn residual(&self) -> f64 {
        self.rr.sqrt()
    }
}
