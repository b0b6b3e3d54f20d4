//! Sums a file of numbers, with the same bits on any number of ranks. Each rank reads only its part.

use std::error::Error;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use comm_reproducible::{Communicator, ExactSum, IndexMap, TreeReduce, run};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Sums a file of numbers, with the same bits on any number of ranks.
#[derive(Parser)]
struct Arguments {
    /// Give the correctly rounded sum instead of the tree sum
    #[arg(long)]
    exact: bool,
    /// A .binpsllh file: a little-endian u64 count, then that many little-endian f64
    file: PathBuf,
}

fn main() -> ExitCode {
    run(|world| {
        let Arguments { exact, file } = match Arguments::try_parse() {
            Err(help) if !help.use_stderr() => {
                if world.rank() == 0 {
                    help.print()?;
                }
                return Ok(());
            }
            parsed => parsed?,
        };
        let line = sum(world, &file, exact)?;
        if world.rank() == 0 {
            println!("{line}");
        }
        Ok(())
    })
}

/// The line to print.
pub(crate) fn sum(world: &Communicator, path: &Path, exact: bool) -> Result<String> {
    let in_file = |error| format!("{}: {error}", path.display());
    let (file, count) = open(path).map_err(in_file)?;
    let indices = IndexMap::even(world, count)?;
    let values = read_part(file, &indices).map_err(in_file)?;
    let sum = if exact {
        ExactSum::new(world)?.sum(&values)?
    } else {
        TreeReduce::new(&indices)?.sum(&values)?
    };
    Ok(format!("count={count} sum={sum} bits={:016X}", sum.to_bits()))
}

/// Opens the file, and checks its count against its size.
fn open(path: &Path) -> Result<(File, u64)> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    if size < 8 {
        return Err(format!("the file is too short: {size} bytes cannot hold the count").into());
    }
    let mut header = [0; 8];
    file.read_exact(&mut header)?;
    let count = u64::from_le_bytes(header);
    let needed = 8 + 8 * u128::from(count);
    if needed != size.into() {
        let fault = if needed > size.into() { "short" } else { "long" };
        let sizes = format!("{count} values need {needed} bytes, but it has {size}");
        return Err(format!("the file is too {fault}: {sizes}").into());
    }
    Ok((file, count))
}

fn read_part(mut file: File, indices: &IndexMap) -> Result<Vec<f64>> {
    let (first, len) = (indices.local_ranges().flatten().next(), indices.local_len());
    let mut values: Vec<f64> = Vec::new();
    values.try_reserve_exact(len).map_err(|_| format!("no memory for {len} values"))?;
    values.resize(len, 0.0);
    file.seek(SeekFrom::Start(8 + 8 * first.unwrap_or(0)))?;
    file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    values.iter_mut().for_each(|value| *value = f64::from_le_bytes(value.to_ne_bytes()));
    Ok(values)
}
