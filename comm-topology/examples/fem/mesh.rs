//! An irregular triangle mesh of the unit square, of which a rank makes any part from numbers alone.

use clap::ValueEnum;

/// How elements and nodes are dealt out to the ranks.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Partition {
    /// In consecutive ranges
    Strips,
    /// Pseudo-randomly
    Scattered,
}

impl Partition {
    /// The numbers below `count` that fall to `rank`.
    pub(crate) fn share(self, count: u64, rank: u64, ranks: u64) -> Vec<u64> {
        let cut = |rank| (u128::from(count) * u128::from(rank) / u128::from(ranks)) as u64;
        match self {
            Self::Strips => (cut(rank)..cut(rank + 1)).collect(),
            Self::Scattered => (0..count).filter(|&n| scramble(n) % ranks == rank).collect(),
        }
    }
}

/// A lattice of `size` by `size` nodes, shaken, with each quadrilateral cut along a random diagonal.
#[derive(Clone, Copy)]
pub(crate) struct Mesh {
    pub(crate) size: u64,
}

impl Mesh {
    pub(crate) fn nodes(self) -> u64 {
        self.size * self.size
    }

    pub(crate) fn triangles(self) -> u64 {
        2 * (self.size - 1) * (self.size - 1)
    }

    pub(crate) fn corners(self, triangle: u64) -> [u64; 3] {
        let quad = triangle / 2;
        let first = quad / (self.size - 1) * self.size + quad % (self.size - 1);
        let around = [first, first + 1, first + self.size + 1, first + self.size];
        let start = scramble(!quad) % 2 + 2 * (triangle % 2);
        [0, 1, 2].map(|step| around[(start + step) as usize % 4])
    }

    pub(crate) fn is_on_boundary(self, node: u64) -> bool {
        [node / self.size, node % self.size].iter().any(|&n| n == 0 || n == self.size - 1)
    }

    pub(crate) fn position(self, node: u64) -> [f64; 2] {
        let reach = if self.is_on_boundary(node) { 0.0 } else { 0.4 };
        let along = |lattice: u64, draw: u64| {
            let random = (scramble(2 * node + draw) >> 11) as f64 / (1_u64 << 53) as f64;
            (lattice as f64 + reach * (random - 0.5)) / (self.size - 1) as f64
        };
        [along(node % self.size, 0), along(node / self.size, 1)]
    }
}

/// The finaliser of SplitMix64.
pub(crate) fn scramble(n: u64) -> u64 {
    let n = n.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let n = (n ^ n >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let n = (n ^ n >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    n ^ n >> 31
}
