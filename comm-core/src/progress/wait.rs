//! The pause between two polls of a wait: spinning, progress, yielding and the watch over it.

use std::time::{Duration, Instant};

use super::audit::note_event;
use super::engine::{self, Engine};
use super::site::{Awaiting, Peer, Site, Stall};
use crate::error::Result;
use crate::settings::LongWait;
use crate::sys::exit::{self, or_abort};

/// How many times a wait polls before it first gives way, and then between two times, on a core of
/// its own.
const FIRST_SPINS: u32 = 256;
const LATER_SPINS: u32 = 32;

/// A shorter wait is of no interest to the monitors.
const LASTING: Duration = Duration::from_secs(1);

/// One wait.
#[derive(Debug)]
pub(crate) struct Waiter {
    site: Site,
    awaiting: Awaiting,
    spins: u32,
    since: Option<Instant>,
}

impl Waiter {
    #[inline]
    pub(crate) fn new(site: Site, awaiting: Awaiting) -> Self {
        Self { site, awaiting, spins: FIRST_SPINS, since: None }
    }

    /// The wait got somewhere, so it begins anew.
    #[inline]
    pub(crate) fn restart(&mut self) {
        *self = Self::new(self.site, self.awaiting);
    }

    /// Lets MPI, other work and other processes get on. Ends the job if the wait is part of a
    /// deadlock, or passes `COMM_TIMEOUT`.
    #[inline]
    pub(crate) fn pause(&mut self, peer: Option<Peer>) {
        let Some(engine) = engine::current() else { return };
        if self.spins > 0 && engine.crowd.is_alone() {
            self.spins -= 1;
            std::hint::spin_loop();
        } else {
            self.give_way(engine, peer);
        }
    }

    fn give_way(&mut self, engine: &Engine, peer: Option<Peer>) {
        engine.advance();
        engine.crowd.give_way();
        self.spins = LATER_SPINS;

        let now = Instant::now();
        let waited = now
            - *self.since.get_or_insert_with(|| {
                note_event();
                now
            });
        if let LongWait::EndsJobAfter(limit) = engine.long_wait
            && waited > limit
        {
            self.time_out(engine, peer, limit);
        }
        if waited > LASTING {
            let error = engine.error.borrow();
            let stall =
                Stall { site: self.site, awaiting: self.awaiting, peer, error: error.as_ref() };
            let (monitors, traffic) = (engine.monitors.borrow(), engine.traffic.borrow());
            let noted = (engine.long_wait == LongWait::Noted).then_some(waited);
            or_abort(super::monitor::attend(&monitors, &traffic, stall, noted));
        }
    }

    #[cold]
    fn time_out(&self, engine: &Engine, peer: Option<Peer>, limit: Duration) -> ! {
        let peer = peer.map(|peer| format!(" for rank {}", peer.rank)).unwrap_or_default();
        let error = engine.error.take().map(|error| format!(", with the error: {error}"));
        exit::report(format_args!(
            "waited{peer} in {} for more than COMM_TIMEOUT ({} s){}",
            self.site,
            limit.as_secs_f64(),
            error.unwrap_or_default()
        ));
        // Ranks that began to wait about when we did get to say what they wait for, too.
        std::thread::sleep(Duration::from_millis(500));
        exit::abort(1)
    }

    /// Polls until `poll` has something.
    #[inline]
    pub(crate) fn until_some<T>(
        mut self,
        peer: Option<Peer>,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(value) = poll()? {
                return Ok(value);
            }
            self.pause(peer);
        }
    }

    /// Polls until `done` says so.
    #[inline]
    pub(crate) fn until(
        self,
        peer: Option<Peer>,
        mut done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        self.until_some(peer, || Ok(done()?.then_some(())))
    }
}
