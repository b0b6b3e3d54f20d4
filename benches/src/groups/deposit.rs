//! Particles deposited on the nodes of a torus, exactly and with plain additions.

use std::ops::Range;

use comm_halo::op::Sum;
use comm_halo::{Communicator, Decomposition, Halo, Wrap};
use comm_reproducible::{Accumulator, SumArray};

use super::bins::check;
use super::reproducible::uniform;
use crate::{Race, Suite};

const EDGE: usize = 256;
const PARTICLES: usize = 1 << 19;

pub(super) fn register(suite: &mut Suite) {
    suite.case("deposit", "exact").target(3.0).body(deposit::<true>);
    suite.case("deposit", "term-by-term").body(deposit::<false>);
}

#[inline(always)]
fn add<const AS_ROW: bool>(sums: &mut SumArray<f64>, cell: usize, weights: [f64; 2]) {
    if AS_ROW {
        sums.add_row(cell, &weights);
    } else {
        sums.add(cell, weights[0]);
        sums.add(cell + 1, weights[1]);
    }
}

/// Positions within a rank's tile, in no order.
fn particles(rank: usize, tile: &[Range<usize>; 2]) -> Vec<[f64; 2]> {
    let coordinate = |number: usize, axis: usize| {
        let fraction = uniform((2 * number + axis) as u64) / -20.0;
        tile[axis].start as f64 + fraction * tile[axis].len() as f64
    };
    let numbers = rank * PARTICLES..(rank + 1) * PARTICLES;
    numbers.map(|number| [coordinate(number, 0), coordinate(number, 1)]).collect()
}

/// The node below a particle, and the weights of the two rows of two nodes around it.
#[inline(always)]
fn cloud_in_cell([y, x]: [f64; 2]) -> ([usize; 2], [[f64; 2]; 2]) {
    // SAFETY: positions lie between 0 and `EDGE`.
    let [i, j] = [y, x].map(|position| unsafe { position.to_int_unchecked::<i32>() });
    let (dy, dx) = (y - f64::from(i), x - f64::from(j));
    ([i as usize, j as usize], [1.0 - dy, dy].map(|share| [share * (1.0 - dx), share * dx]))
}

fn deposit<const AS_ROW: bool>(world: &Communicator, race: Race<'_>) {
    let tiles = Decomposition::balanced(world, [EDGE; 2], [Wrap::Periodic; 2]).unwrap();
    let halo = Halo::<f64, 2>::builder(&tiles).width(1).corners(true).build().unwrap();
    let (tile, owned, len) = (tiles.tile(), halo.owned(), halo.padded_len());
    let mine = &particles(world.rank(), &tile);
    let (top, left, stride) = (tile[0].start, tile[1].start, tile[1].len() + 2);
    let offset = move |[i, j]: [usize; 2]| (i + 1 - top) * stride + j + 1 - left;

    let mut nodes = vec![Accumulator::new(); EDGE * EDGE];
    for rank in 0..world.size() {
        for ([i, j], weights) in
            particles(rank, &tiles.tiling().tile(rank)).into_iter().map(cloud_in_cell)
        {
            for (corner, &weight) in weights.as_flattened().iter().enumerate() {
                nodes[(i + corner / 2) % EDGE * EDGE + (j + corner % 2) % EDGE] += weight;
            }
        }
    }
    let node = |([i, j], _): ([isize; 2], _)| nodes[i as usize * EDGE + j as usize].value();
    let expected: Vec<f64> = owned.cells().map(node).collect();

    let mut sums = SumArray::new(len);
    race.ours((halo, vec![0.0; len]), |(halo, density)| {
        let (offset, stride) = (offset, stride);
        sums.clear();
        for (node, [lower, upper]) in mine.iter().copied().map(cloud_in_cell) {
            let cell = offset(node);
            add::<AS_ROW>(&mut sums, cell, lower);
            add::<AS_ROW>(&mut sums, cell + stride, upper);
        }
        halo.reverse_sums(&mut sums).unwrap();
        sums.values_into(density).unwrap();
    })
    .baseline("plain additions", |(halo, density)| {
        let (density, offset, stride) = (&mut density[..], offset, stride);
        density.fill(0.0);
        for (node, weights) in mine.iter().copied().map(cloud_in_cell) {
            for (cell, [left, right]) in
                [offset(node), offset(node) + stride].into_iter().zip(weights)
            {
                let nodes = density[cell..].first_chunk_mut::<2>().unwrap();
                *nodes = [nodes[0] + left, nodes[1] + right];
            }
        }
        halo.reverse(density, Sum).unwrap();
    })
    .check_and_time(|state, entrant| {
        state.1.fill(f64::NAN);
        entrant.run(state);
        let found: Vec<_> = owned.cells().map(|(_, offset)| state.1[offset]).collect();
        check(entrant, &found, &expected);
    });
}
