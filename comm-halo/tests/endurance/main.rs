//! Faults and long runs, across the plans of all five crates. `cargo xtask mpitest --heavy` runs
//! these at full length.

mod faults;
mod plans;
mod soak;
