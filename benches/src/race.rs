//! The entrants of one case: ours and the baselines, all checked before any is timed.

use std::fmt::{self, Debug};
use std::hint::black_box;

use comm_core::Communicator;

use crate::rounds::{self, Mode, Timing};

const OURS: &str = "ours";

/// A case's chance to be timed.
#[derive(Debug)]
pub struct Race<'a> {
    pub(crate) world: &'a Communicator,
    pub(crate) name: &'a str,
    pub(crate) mode: Mode,
    /// Set once the answers are checked, to the timing if this rank has one.
    pub(crate) outcome: &'a mut Option<Option<Timing>>,
}

/// One way to do a case's work on the state `S`, giving a `T`.
pub struct Entrant<'a, S, T> {
    name: &'a str,
    /// Does the work so many times, and returns the last result.
    repeat: Box<Repeat<'a, S, T>>,
}

type Repeat<'a, S, T> = dyn FnMut(&mut S, u64) -> T + 'a;

/// The entrants so far, and the state that they share.
#[derive(Debug)]
#[must_use = "nothing runs until `check_and_time`"]
pub struct Entries<'a, S, T> {
    race: Race<'a>,
    state: S,
    entrants: Vec<Entrant<'a, S, T>>,
}

impl<'a> Race<'a> {
    /// Enters our implementation. All entrants get `state`, so they can write the same buffers.
    pub fn ours<S, T>(self, state: S, work: impl FnMut(&mut S) -> T + 'a) -> Entries<'a, S, T> {
        Entries { race: self, state, entrants: vec![Entrant::new(OURS, work)] }
    }
}

impl<'a, S, T> Entries<'a, S, T> {
    /// Enters a baseline. Of several, the fastest counts.
    pub fn baseline(mut self, name: &'a str, work: impl FnMut(&mut S) -> T + 'a) -> Self {
        self.entrants.push(Entrant::new(name, work));
        self
    }

    /// Calls `check` for each entrant, and then times them all. Collective.
    ///
    /// `check` resets whatever the entrant writes, runs it, and asserts that the answer is right.
    pub fn check_and_time(mut self, mut check: impl FnMut(&mut S, &mut Entrant<'a, S, T>)) {
        let Race { world, name, mode, outcome } = self.race;
        assert!(self.entrants.len() > 1, "{name} has no baseline");
        if world.rank() == 0 && mode == Mode::Check {
            eprintln!("{name}");
        }
        for entrant in &mut self.entrants {
            check(&mut self.state, entrant);
        }
        let names: Vec<_> = self.entrants.iter().map(|entrant| entrant.name).collect();
        let mut repeat = |entrant: usize, times| {
            black_box((self.entrants[entrant].repeat)(&mut self.state, times));
        };
        *outcome = Some(rounds::time(world, name, mode, &names, &mut repeat));
    }
}

impl<'a, S, T> Entrant<'a, S, T> {
    fn new(name: &'a str, mut work: impl FnMut(&mut S) -> T + 'a) -> Self {
        // The loop is compiled around `work`, so that no iteration pays for a dynamic call.
        let repeat = move |state: &mut S, times| {
            for _ in 1..times {
                black_box(work(black_box(&mut *state)));
            }
            work(state)
        };
        Self { name, repeat: Box::new(repeat) }
    }

    /// Does the work once.
    pub fn run(&mut self, state: &mut S) -> T {
        (self.repeat)(state, 1)
    }

    /// `"ours"`, or the baseline's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Whether this is our implementation, which may be held to a stricter answer.
    pub fn is_ours(&self) -> bool {
        self.name == OURS
    }
}

impl<S, T> Debug for Entrant<'_, S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
