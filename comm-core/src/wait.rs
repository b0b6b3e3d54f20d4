//! The one loop that every wait goes through: progress, yielding and the watchdog.

use std::panic::Location;
use std::time::{Duration, Instant};

use crate::error::{Error, Result, error};
use crate::runtime::{self, Runtime};
use crate::sys;

/// An operation, and the line of the user's program that called it.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub(crate) operation: &'static str,
    pub(crate) location: &'static Location<'static>,
}

impl Site {
    /// The site of the outermost caller that is marked `#[track_caller]`.
    #[track_caller]
    #[inline]
    pub fn here(operation: &'static str) -> Self {
        Self { operation, location: Location::caller() }
    }

    /// Says where an error arose that only this rank has.
    #[cold]
    pub fn locate(self, cause: Error) -> Error {
        let message = format!("{} at {}: {cause}", self.operation, self.location);
        error(cause.kind(), message).naming(cause.ranks())
    }
}

/// How many times a wait polls before it starts to yield: a few microseconds' worth.
const SPINS: u32 = 256;

/// A yield that takes longer than this let another process run.
const SWITCH: Duration = Duration::from_nanos(1000);

/// The pause between two polls of one wait.
#[derive(Debug)]
pub struct Waiter {
    site: Site,
    spins: u32,
    owes_yield: bool,
    since: Option<Instant>,
}

impl Waiter {
    /// Begins a wait.
    #[inline]
    pub fn new(site: Site) -> Self {
        Self { site, spins: 0, owes_yield: false, since: None }
    }

    /// Lets MPI and other processes get on. Ends the job once the wait passes `COMM_TIMEOUT`.
    #[inline]
    pub fn pause(&mut self, peer: Option<usize>) {
        let Some(runtime) = runtime::current() else { return };
        if self.spins < SPINS && !runtime.crowded.get() {
            self.spins += 1;
            std::hint::spin_loop();
        } else {
            self.give_way(runtime, peer);
        }
    }

    fn give_way(&mut self, runtime: &Runtime, peer: Option<usize>) {
        // An MPI that knows of a crowd yields by itself, and a second yield before the next poll
        // would waste a turn. One that is merely slow does not, so the yield is only put off.
        let start = Instant::now();
        if !std::mem::take(&mut self.owes_yield) {
            runtime.progress();
            self.owes_yield = start.elapsed() > SWITCH;
        }
        let now = Instant::now();
        if !self.owes_yield {
            std::thread::yield_now();
            // Counting cores cannot tell whether we share one: binding, quotas and other jobs hide
            // it. A yield that another process took up can, and then spinning only delays that one.
            runtime.crowded.set(now.elapsed() > SWITCH);
        }

        let waited = now - *self.since.get_or_insert(now);
        if let Some(timeout) = runtime.settings.timeout.filter(|&timeout| waited > timeout) {
            let Site { operation, location } = self.site;
            let peer = peer.map(|rank| format!(" for rank {rank}")).unwrap_or_default();
            runtime::report(format_args!(
                "waited{peer} in {operation} at {location} for more than COMM_TIMEOUT ({} s)",
                timeout.as_secs_f64()
            ));
            // Ranks that began to wait about when we did get to say what they wait for, too.
            std::thread::sleep(Duration::from_millis(500));
            sys::abort(1);
        }
    }
}

/// Polls until `poll` has something.
#[inline]
pub(crate) fn wait_for<T>(
    site: Site,
    peer: Option<usize>,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let mut waiter = Waiter::new(site);
    loop {
        if let Some(value) = poll()? {
            return Ok(value);
        }
        waiter.pause(peer);
    }
}

/// Polls until `done` says so.
#[inline]
pub(crate) fn wait_until(
    site: Site,
    peer: Option<usize>,
    mut done: impl FnMut() -> Result<bool>,
) -> Result<()> {
    wait_for(site, peer, || Ok(done()?.then_some(())))
}
