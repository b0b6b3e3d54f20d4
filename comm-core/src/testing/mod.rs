//! Runs an ordinary `#[test]` on several ranks.
//!
//! A process can start MPI only once, so the test starts its own binary again under the MPI
//! launcher, and those copies run the closure. Plain `cargo test` and `cargo nextest` both work.
//!
//! ```
//! comm_core::testing::on_ranks([1, 3], |world| assert!(world.rank() < world.size()));
//! ```
//!
//! Every rank runs the test function from its start, skipping earlier jobs, and exits when the
//! closure ends. So code ahead of a job must be harmless to repeat and must reach the same jobs in
//! the same order; hand anything else, such as a temporary path, over with [`Job::env`].
//!
//! The ranks run on this machine, under the launcher of the MPI that the test is linked with,
//! even inside a batch allocation. `COMM_MPIRUN` names another program, which is called as
//! `PROGRAM -n RANKS BINARY ARGUMENTS..`.

mod allocations;
mod directory;
mod job;
mod launcher;
mod outcome;
mod settings;

#[doc(hidden)]
pub use allocations::{CountingAllocator, allocations};
pub use job::Job;
#[doc(hidden)]
pub use job::Report;
pub use outcome::Outcome;

use crate::Communicator;

/// Runs `body` on every rank of a new job, once for each rank count in `ranks`.
///
/// `body` returns nothing, or uses `?` and ends in `Ok(())`.
///
/// # Panics
///
/// As [`Job::run`] does, and if `ranks` is empty.
#[track_caller]
pub fn on_ranks<R: Outcome>(
    ranks: impl IntoIterator<Item = usize>,
    body: impl Fn(&Communicator) -> R,
) {
    let mut ranks = ranks.into_iter().peekable();
    assert!(ranks.peek().is_some(), "on_ranks needs at least one rank count");
    for count in ranks {
        Job::on(count).run(&body);
    }
}
