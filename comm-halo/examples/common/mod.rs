//! What the examples share: command-line parsing and a checksum.

#![allow(dead_code, reason = "no example uses all of it")]

use std::error::Error;

use clap::Parser;
use comm_halo::Communicator;

/// The parsed command line, or `None` once rank 0 has printed the help that was asked for.
pub(crate) fn arguments<A: Parser>(world: &Communicator) -> Result<Option<A>, Box<dyn Error>> {
    match A::try_parse() {
        Err(help) if !help.use_stderr() => {
            if world.rank() == 0 {
                help.print()?;
            }
            Ok(None)
        }
        parsed => Ok(Some(parsed?)),
    }
}

/// `N` whole numbers with `separator` between them.
pub(crate) fn numbers<const N: usize>(text: &str, separator: char) -> Result<[usize; N], String> {
    let numbers: Option<Vec<usize>> = text.split(separator).map(|n| n.parse().ok()).collect();
    let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
    numbers.ok_or_else(|| format!("expected {N} whole numbers separated by '{separator}'"))
}

/// An array's shape, such as `640x480`.
pub(crate) fn size<const N: usize>(text: &str) -> Result<[usize; N], String> {
    let size = numbers(text, 'x')?;
    if size.contains(&0) { Err("every axis needs at least one cell".to_owned()) } else { Ok(size) }
}

/// Mixes a cell's place and bits, so that a wrapping sum of these notices any change in any cell.
pub(crate) fn hash<const D: usize>(index: [isize; D], value: f64) -> u64 {
    index.iter().fold(value.to_bits(), |hash, &i| {
        (hash ^ i as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
    })
}
