//! Conway's Life on a torus.
//!
//! `cargo xtask run -n 4 life -- --size 640x640 --steps 1103 --cells 0,1 0,2 1,0 1,1 2,1`

mod common;

use std::process::ExitCode;

use clap::Parser;
use comm_collectives::{Collectives, op::Sum};
use comm_halo::{Communicator, Decomposition, Halo, Region, Wrap::Periodic};

/// Runs Conway's Life on a torus and prints the final population.
#[derive(Parser)]
struct Arguments {
    /// The board
    #[arg(long, value_name = "ROWSxCOLS", value_parser = common::size::<2>)]
    size: [usize; 2],
    /// The number of generations
    #[arg(long, value_name = "N")]
    steps: u64,
    /// The cells that are alive at the start
    #[arg(long, value_name = "R,C", num_args = 0.., value_parser = cell)]
    cells: Vec<[usize; 2]>,
}

fn cell(text: &str) -> Result<[usize; 2], String> {
    common::numbers(text, ',')
}

fn main() -> ExitCode {
    comm_halo::run(|world| {
        let Some(Arguments { size, steps, cells }) = common::arguments(world)? else {
            return Ok(());
        };
        let [rows, columns] = size;
        if let Some([r, c]) = cells.iter().find(|[r, c]| *r >= rows || *c >= columns) {
            return Err(format!("cell {r},{c} is outside the {rows}x{columns} board").into());
        }
        let population = population(world, size, steps, &cells)?;
        if world.rank() == 0 {
            println!("population={population}");
        }
        Ok(())
    })
}

/// How many cells are alive `steps` generations after `cells` were.
pub(crate) fn population(
    world: &Communicator,
    size: [usize; 2],
    steps: u64,
    cells: &[[usize; 2]],
) -> comm_halo::Result<u64> {
    let tiles = Decomposition::balanced(world, size, [Periodic; 2])?;
    let mut halo = Halo::<u8, 2>::builder(&tiles).width(1).corners(true).build()?;
    let (mut board, mut next) = (halo.allocate(0)?, halo.allocate(0)?);
    for cell in cells {
        if let Some(offset) = halo.owned().offset(cell.map(|i| i as isize)) {
            board[offset] = 1;
        }
    }

    for _ in 0..steps {
        halo.exchange(&mut board)?;
        generation(halo.owned(), &board, &mut next);
        std::mem::swap(&mut board, &mut next);
    }

    let mine: u64 = halo.owned_rows(&board).flatten().map(|&cell| u64::from(cell)).sum();
    world.all_reduce(&mine, Sum)
}

fn generation(region: Region<2>, board: &[u8], next: &mut [u8]) {
    const AROUND: [[isize; 2]; 8] =
        [[-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 1], [1, -1], [1, 0], [1, 1]];
    for row in region.rows() {
        let (alive, around, out) = (row.of(board), row.stencil(board, AROUND), row.of_mut(next));
        for i in 0..row.len() {
            let neighbours: u8 = around.iter().map(|cells| cells[i]).sum();
            // Three neighbours, or two and itself.
            out[i] = u8::from((neighbours | alive[i]) == 3);
        }
    }
}
