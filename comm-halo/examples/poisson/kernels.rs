//! The loops over a tile. A cell's new value never depends on where its tile ends.

use comm_halo::Halo;

/// Sets `out = A x` and yields its rows. A is the five-point form of −∇² times a cell's area.
///
/// A row is computed when it is asked for, so the dot product that asks finds it in the cache.
pub(crate) fn apply<'a>(
    halo: &Halo<f64, 2>,
    x: &[f64],
    out: &'a mut [f64],
) -> impl Iterator<Item = &'a [f64]> {
    halo.owned().rows().zip(halo.owned_rows_mut(out)).map(move |(row, out)| {
        let [here, north, south, west, east] =
            row.stencil(x, [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]);
        for i in 0..row.len() {
            out[i] = 4.0 * here[i] - (north[i] + south[i]) - (west[i] + east[i]);
        }
        &*out
    })
}

/// Takes a step's effect off the residual: `r -= alpha ap`.
pub(crate) fn descend(halo: &Halo<f64, 2>, alpha: f64, ap: &[f64], r: &mut [f64]) {
    for (r, ap) in halo.owned_rows_mut(r).zip(halo.owned_rows(ap)) {
        r.iter_mut().zip(ap).for_each(|(r, ap)| *r -= alpha * ap);
    }
}

/// Moves the solution along the search direction, `u += alpha p`, and turns that: `p = r + beta p`.
pub(crate) fn turn(
    halo: &Halo<f64, 2>,
    [alpha, beta]: [f64; 2],
    r: &[f64],
    p: &mut [f64],
    u: &mut [f64],
) {
    for row in halo.owned().rows() {
        let (r, p, u) = (row.of(r), row.of_mut(p), row.of_mut(u));
        for i in 0..row.len() {
            u[i] += alpha * p[i];
            p[i] = r[i] + beta * p[i];
        }
    }
}

/// The usual dot product of two rows, for `--plain`. Its rounding does depend on where they end.
pub(crate) fn row_dot((x, y): (&[f64], &[f64])) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}
