//! `comm-collectives` on real ranks.

mod device;
mod heap;
mod large;
mod mistakes;
mod model;
mod operations;
mod parity;
mod plan;
#[cfg(feature = "serde")]
mod serialized;

use comm_collectives::{Collectives, Communicator, Error, ErrorKind, Result};
use heap::MeasuringAllocator;

#[global_allocator]
static ALLOCATOR: MeasuringAllocator = MeasuringAllocator;

/// Asserts that every rank has the same error of this kind, whose message has all these parts.
#[track_caller]
fn refused<T>(world: &Communicator, result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let Err(error) = result else { panic!("no error, where {parts:?} was expected") };
    let text = format!("{error:?} {:?}", error.ranks());
    assert_eq!(error.kind(), kind, "{text}");
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(
        world.all_gather_ragged(text.as_bytes()).unwrap().iter().all(|it| it == text.as_bytes())
    );
    error
}

/// An element of a rank's input that any rank can compute.
fn value(seed: u64, rank: usize, index: usize) -> u64 {
    let mixed = (seed ^ (rank as u64) << 40 ^ index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mixed ^ mixed >> 31
}

/// Composes the maps `x -> a * x + b` held in two halves of a word: associative, not commutative.
fn compose(first: u64, second: u64) -> u64 {
    let ((a, b), (c, d)) =
        ((first >> 32 | 1, first as u32 as u64), (second >> 32 | 1, second as u32 as u64));
    (a * c) << 32 | (c * b + d) & 0xFFFF_FFFF
}
