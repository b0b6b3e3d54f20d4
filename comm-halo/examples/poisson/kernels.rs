//! The loops over a tile. A cell's new value never depends on where its tile ends.

use comm_halo::Region;

/// `out = A x`, where A is the five-point form of −∇² times a cell's area.
pub(crate) fn apply(tile: Region<2>, x: &[f64], out: &mut [f64]) {
    for row in tile.rows() {
        let [here, north, south, west, east] =
            row.stencil(x, [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]);
        let out = row.of_mut(out);
        for i in 0..row.len() {
            out[i] = 4.0 * here[i] - (north[i] + south[i]) - (west[i] + east[i]);
        }
    }
}

/// `y = f(y, x)`, cell by cell.
pub(crate) fn update(tile: Region<2>, y: &mut [f64], x: &[f64], f: impl Fn(f64, f64) -> f64) {
    for row in tile.rows() {
        for (y, &x) in row.of_mut(y).iter_mut().zip(row.of(x)) {
            *y = f(*y, x);
        }
    }
}

/// The tile's share of a dot product, added up in the usual way. This one does depend on the tile.
pub(crate) fn local_dot(tile: Region<2>, x: &[f64], y: &[f64]) -> f64 {
    tile.rows().map(|row| row.of(x).iter().zip(row.of(y)).map(|(x, y)| x * y).sum::<f64>()).sum()
}
