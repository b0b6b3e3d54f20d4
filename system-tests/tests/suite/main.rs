//! Tests that span all the crates: a whole solver, faults, and long runs of every kind of plan.
//! `cargo xtask mpitest --heavy` runs the last two at full length.

mod faults;
mod plans;
mod poisson;
mod soak;
