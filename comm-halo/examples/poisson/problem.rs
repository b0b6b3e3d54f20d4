//! The problem: −∇²u = f on a rectangle whose longer side is 1, with u given just outside it.
//!
//! The solution is a few smooth hills and hollows. It is written with + − × ÷ alone, which IEEE 754
//! rounds alike everywhere; `exp` and `sin` may differ in the last bit from one node to the next.

/// Each hill is `height / (1 + sharpness · distance²)`, given as `(centre, height, sharpness)`.
const HILLS: [([f64; 2], f64, f64); 4] = [
    ([-0.24, -0.13], 1.1, 50.0),
    ([-0.06, 0.17], -1.1, 70.0),
    ([0.17, -0.16], -0.8, 90.0),
    ([0.28, 0.12], 0.9, 60.0),
];

/// The problem on square cells, each sampled at its centre and named by its global index.
#[derive(Clone, Copy)]
pub(crate) struct Problem {
    pub(crate) shape: [usize; 2],
}

impl Problem {
    /// The known solution. It extends to the ghosts, where it is the boundary condition.
    pub(crate) fn solution(self, cell: [isize; 2]) -> f64 {
        self.add_hills(cell, |_, q| 1.0 / q)
    }

    /// f times a cell's area.
    pub(crate) fn source(self, cell: [isize; 2]) -> f64 {
        let f = self.add_hills(cell, |sharpness, q| 4.0 * sharpness * (2.0 - q) / (q * q * q));
        f * self.spacing() * self.spacing()
    }

    fn spacing(self) -> f64 {
        1.0 / self.shape[0].max(self.shape[1]) as f64
    }

    /// Sums `height · term(sharpness, q)` over the hills, where `q` is the hill's denominator.
    fn add_hills(self, cell: [isize; 2], term: impl Fn(f64, f64) -> f64) -> f64 {
        let from_middle = |axis: usize| cell[axis] as f64 + 0.5 - 0.5 * self.shape[axis] as f64;
        let hill = |(centre, height, sharpness): ([f64; 2], f64, f64)| {
            let [y, x] = [0, 1].map(|axis| from_middle(axis) * self.spacing() - centre[axis]);
            height * term(sharpness, 1.0 + sharpness * (y * y + x * x))
        };
        HILLS.map(hill).iter().sum()
    }
}
