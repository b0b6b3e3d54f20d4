//! The problem, and one linear triangle's share of it.

/// The known solution, which is zero on the boundary. A polynomial has the same bits everywhere.
pub(crate) fn solution([x, y]: [f64; 2]) -> f64 {
    16.0 * x * (1.0 - x) * y * (1.0 - y)
}

/// Minus its Laplacian.
fn source([x, y]: [f64; 2]) -> f64 {
    32.0 * (x * (1.0 - x) + y * (1.0 - y))
}

pub(crate) struct Element {
    /// The local indices of the corners.
    pub(crate) nodes: [usize; 3],
    pub(crate) stiffness: [[f64; 3]; 3],
    /// What each corner takes of the source.
    pub(crate) load: f64,
}

impl Element {
    pub(crate) fn new(nodes: [usize; 3], corners: [[f64; 2]; 3]) -> Self {
        let opposite = |k: usize| [0, 1].map(|i| corners[(k + 2) % 3][i] - corners[(k + 1) % 3][i]);
        let edges = [0, 1, 2].map(opposite);
        let area = (edges[0][0] * edges[1][1] - edges[0][1] * edges[1][0]).abs() / 2.0;
        let stiffness = edges.map(|a| edges.map(|b| (a[0] * b[0] + a[1] * b[1]) / (4.0 * area)));
        let centre = [0, 1].map(|i| corners.iter().map(|corner| corner[i]).sum::<f64>() / 3.0);
        Self { nodes, stiffness, load: source(centre) * area / 3.0 }
    }

    /// The stiffness matrix times this element's entries of `x`.
    pub(crate) fn apply(&self, x: &[f64]) -> [f64; 3] {
        self.stiffness.map(|row| row.iter().zip(self.nodes).map(|(k, node)| k * x[node]).sum())
    }
}
