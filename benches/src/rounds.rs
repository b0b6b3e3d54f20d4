//! Times a case's entrants in short interleaved rounds, so that noise meets them all alike.
//!
//! Rank 0 leads: ranks that each chose their own iteration counts would deadlock. It tells the
//! others whose turn it is and for how many iterations, and a turn's time is the slowest rank's.
//! An entrant's figure is the lower quartile of its turns, since interference only ever adds time.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use comm_core::Communicator;
use criterion::{Criterion, SamplingMode};
use serde::Serialize;

use crate::raw;

/// How long a turn should last, in nanoseconds.
const TURN: f64 = 1e6;
/// A call that takes longer, in nanoseconds, is timed without another before it.
const LONG_CALL: f64 = 5e6;
/// Criterion needs a dozen rounds, so it is left out if one takes more seconds than this.
const LONG_ROUND: f64 = 0.04;
/// In place of an entrant's number: the case is over.
const DISMISS: u64 = u64::MAX;

/// How much timing to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Mode {
    /// Under criterion, for about half a second a case.
    #[default]
    Full,
    /// For 0.2 seconds a case.
    Quick,
    /// None: only check the answers.
    Check,
}

#[derive(Debug, Serialize)]
pub(crate) struct Timing {
    ours_ns: f64,
    baseline_ns: f64,
    baseline: String,
    ratio: f64,
    rounds: usize,
}

/// Does an entrant's work so many times.
type Repeat<'a> = &'a mut dyn FnMut(usize, u64);

/// Times `entrants`, of which the first is ours. Collective; rank 0 gets the result.
pub(crate) fn time(
    world: &Communicator,
    case: &str,
    mode: Mode,
    entrants: &[&str],
    repeat: Repeat<'_>,
) -> Option<Timing> {
    if mode == Mode::Check {
        return None;
    }
    if world.rank() != 0 {
        while turn(world, [0; 3], repeat).is_some() {}
        return None;
    }

    let mut leader = Leader::new(world, entrants.len(), repeat);
    let start = Instant::now();
    if mode == Mode::Full && leader.is_brisk() {
        leader.run_criterion(case);
    }
    // Enough rounds in a short time, or else a few in a long time.
    let enough = if mode == Mode::Full { [(15, 0.3), (3, 1.0)] } else { [(7, 0.2), (1, 0.7)] };
    let reached = |leader: &Leader, (rounds, seconds)| {
        leader.rounds() >= rounds && start.elapsed().as_secs_f64() >= seconds
    };
    while !enough.into_iter().any(|goal| reached(&leader, goal)) {
        leader.round();
    }
    turn(world, [DISMISS, 0, 0], leader.repeat);

    let rounds = leader.rounds();
    let mut figures = leader.times.into_iter().map(lower_quartile).zip(entrants);
    let (ours_ns, _) = figures.next()?;
    let (baseline_ns, baseline) = figures.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let ratio = ours_ns / baseline_ns;
    eprintln!("{case}: {ours_ns:.0} ns / {baseline_ns:.0} ns = {ratio:.2} ({baseline})");
    Some(Timing { ours_ns, baseline_ns, baseline: baseline.to_string(), ratio, rounds })
}

/// Carries out rank 0's `[entrant, untimed calls, timed calls]`, and returns the nanoseconds a call.
fn turn(world: &Communicator, mut order: [u64; 3], repeat: Repeat<'_>) -> Option<f64> {
    raw::broadcast(world, 0, &mut order);
    let [entrant, untimed, iterations] = order;
    if entrant == DISMISS {
        return None;
    }
    // These take the caches back from the previous entrant.
    (0..untimed).for_each(|_| repeat(entrant as usize, 1));
    raw::barrier(world);
    let start = Instant::now();
    repeat(entrant as usize, iterations);
    Some(raw::max(world, start.elapsed().as_secs_f64()) * 1e9 / iterations as f64)
}

struct Leader<'a> {
    world: &'a Communicator,
    repeat: Repeat<'a>,
    /// For each entrant, the least nanoseconds that a call has taken, and those of every turn.
    fastest: Vec<f64>,
    times: Vec<Vec<f64>>,
}

impl<'a> Leader<'a> {
    fn new(world: &'a Communicator, entrants: usize, repeat: Repeat<'a>) -> Self {
        let (fastest, times) = (vec![f64::INFINITY; entrants], vec![Vec::new(); entrants]);
        let mut leader = Self { world, repeat, fastest, times };
        leader.round();
        if leader.is_brisk() {
            leader.round();
            leader.times.iter_mut().for_each(Vec::clear);
        }
        leader
    }

    fn is_brisk(&self) -> bool {
        self.fastest.iter().sum::<f64>() < LONG_ROUND * 1e9
    }

    fn rounds(&self) -> usize {
        self.times[0].len()
    }

    /// Gives each entrant a turn, with a different one going first, and returns our time.
    fn round(&mut self) -> f64 {
        let (entrants, round) = (self.times.len(), self.rounds());
        for entrant in (0..entrants).map(|place| (place + round) % entrants) {
            let fastest = &mut self.fastest[entrant];
            let calls = (TURN / fastest.max(1.0)).max(1.0) as u64;
            let order = [entrant as u64, u64::from(*fastest < LONG_CALL), calls];
            let time = turn(self.world, order, self.repeat).expect("nobody was dismissed");
            self.times[entrant].push(time);
            *fastest = fastest.min(time);
        }
        self.times[0][round]
    }

    /// Lets criterion choose the number of rounds, and compare our time with its last run's.
    fn run_criterion(&mut self, case: &str) {
        let mut criterion = Criterion::default()
            .warm_up_time(Duration::from_millis(40))
            .measurement_time(Duration::from_millis(300))
            .sample_size(10)
            .nresamples(1001);
        let (group, case) = case.split_once('/').expect("a name is GROUP/CASE");
        let mut group = criterion.benchmark_group(group);
        group.sampling_mode(SamplingMode::Flat).bench_function(case, |bencher| {
            // Criterion counts rounds as its iterations, and is told our time for one call in each.
            bencher.iter_custom(|rounds| {
                Duration::from_secs_f64((0..rounds).map(|_| self.round()).sum::<f64>() / 1e9)
            });
        });
        group.finish();
    }
}

fn lower_quartile(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) / 4]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_lower_quartile_ignores_outliers_at_both_ends() {
        assert_eq!(super::lower_quartile(vec![900.0, 3.0, 0.1, 2.0, 4.0]), 2.0);
    }
}
