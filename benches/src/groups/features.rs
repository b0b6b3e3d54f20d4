//! A stencil and an exact dot product on `[y][x][3]`, beside flat loops with offsets worked out by hand.

use comm_reproducible::{Accumulator, ExactSum};
use comm_topology::{Array, Communicator, Decomposition, Layout, Region, Split, Wrap};

use super::reproducible::uniform;
use crate::{Race, Suite};

/// The edge of each rank's tile.
const EDGE: usize = 128;
const FEATURES: usize = 3;

pub(super) fn register(suite: &mut Suite) {
    for (suffix, merged) in [("", true), ("-unmerged", false)] {
        let case = suite.case("features", format!("stencil{suffix}"));
        case.body(move |world, race| stencil(world, race, merged));
        let case = suite.case("features", format!("exact-dot{suffix}"));
        case.body(move |world, race| exact_dot(world, race, merged));
    }
}

fn value(field: isize, [y, x, feature]: [isize; 3]) -> f64 {
    uniform(((((y + 1) << 16) + x + 1) * 8 + feature * 2 + field) as u64)
}

/// Two arrays with their ghosts set, and their owned cells.
fn fields(world: &Communicator, merged: bool) -> ([Array<f64, 3>; 2], Region<3>) {
    let (shape, splits) =
        ([EDGE * world.size(), EDGE, FEATURES], [Split::Auto, Split::Whole, Split::Whole]);
    let tiles = Decomposition::new(world, shape, [Wrap::Bounded; 3], splits).unwrap();
    let arrays = [0, 1].map(|field| {
        let layout = Layout::from(&tiles).padded([(1, 1), (1, 1), (0, 0)]);
        let mut array = Array::new(layout, 0.0).unwrap();
        array.padded().cells().for_each(|(index, _)| array[index] = value(field, index));
        array
    });
    let owned = arrays[0].owned();
    (arrays, if merged { owned.merged() } else { owned })
}

/// The owned cells of a padded tile, as a hand-written loop sees them.
#[derive(Clone, Copy)]
struct Flat {
    rows: usize,
    len: usize,
    stride: usize,
}

impl Flat {
    fn of(owned: Region<3>) -> Self {
        let [rows, columns, _] = owned.shape();
        Self { rows, len: columns * FEATURES, stride: (columns + 2) * FEATURES }
    }

    fn starts(self) -> impl Iterator<Item = usize> {
        (1..self.rows + 1).map(move |y| y * self.stride + FEATURES)
    }

    fn rows(self, cells: &[f64]) -> impl Iterator<Item = &[f64]> {
        self.starts().map(move |at| &cells[at..][..self.len])
    }
}

#[inline(never)]
fn laplacian(region: Region<3>, u: &Array<f64, 3>, v: &mut Array<f64, 3>) {
    for (row, out) in v.rows_mut(region) {
        let [here, north, south, west, east] =
            u.stencil(row, [[0, 0, 0], [-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0]]);
        for i in 0..row.len() {
            out[i] = north[i] + south[i] + west[i] + east[i] - 4.0 * here[i];
        }
    }
}

#[inline(never)]
fn flat_laplacian(flat: Flat, u: &[f64], v: &mut [f64]) {
    let Flat { len, stride, .. } = flat;
    for at in flat.starts() {
        let (north, south) = (&u[at - stride..][..len], &u[at + stride..][..len]);
        let (west, east) = (&u[at - FEATURES..][..len], &u[at + FEATURES..][..len]);
        let (here, out) = (&u[at..][..len], &mut v[at..][..len]);
        for i in 0..len {
            out[i] = north[i] + south[i] + west[i] + east[i] - 4.0 * here[i];
        }
    }
}

fn stencil(world: &Communicator, race: Race<'_>, merged: bool) {
    let (arrays, owned) = fields(world, merged);
    let flat = Flat::of(owned);
    race.ours(arrays, |[u, v]| laplacian(owned, u, v))
        .baseline("a flat loop", |[u, v]| flat_laplacian(flat, u.as_slice(), v.as_mut_slice()))
        .check_and_time(|arrays, entrant| {
            arrays[1].fill(f64::NAN);
            entrant.run(arrays);
            for ([y, x, feature], _) in owned.cells() {
                let u = |dy, dx| value(0, [y + dy, x + dx, feature]);
                let expected = u(-1, 0) + u(1, 0) + u(0, -1) + u(0, 1) - 4.0 * u(0, 0);
                assert_eq!(arrays[1][[y, x, feature]], expected, "{}", entrant.name());
            }
        });
}

fn exact_dot(world: &Communicator, race: Race<'_>, merged: bool) {
    let (arrays, owned) = fields(world, merged);
    let (flat, mut exact) = (Flat::of(owned), ExactSum::new(world).unwrap());
    let mut one_by_one = Accumulator::new();
    owned.cells().for_each(|(index, _)| one_by_one += value(0, index) * value(1, index));
    let expected = exact.total(&one_by_one).unwrap();
    race.ours((exact, arrays), |(exact, [u, v])| exact.dot(u.rows(owned), v.rows(owned)).unwrap())
        .baseline("rows cut by hand", |(exact, [u, v])| {
            exact.dot(flat.rows(u.as_slice()), flat.rows(v.as_slice())).unwrap()
        })
        .check_and_time(|state, entrant| {
            assert_eq!(entrant.run(state), expected, "{}", entrant.name());
        });
}
