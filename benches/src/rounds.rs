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
const TURN: f64 = 2e6;
/// In place of an entrant's number: the case is over.
const DISMISS: u64 = u64::MAX;

/// How much timing to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Mode {
    /// Under criterion, for about two seconds a case.
    #[default]
    Full,
    /// For 0.3 seconds a case.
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
        while turn(world, [0, 0], repeat).is_some() {}
        return None;
    }

    let mut leader = Leader::new(world, entrants.len(), repeat);
    if mode == Mode::Full {
        leader.run_criterion(case);
    }
    let (least_rounds, least_seconds) = if mode == Mode::Full { (15, 0.0) } else { (5, 0.3) };
    let start = Instant::now();
    while leader.rounds() < least_rounds || start.elapsed().as_secs_f64() < least_seconds {
        leader.round();
    }
    turn(world, [DISMISS, 0], leader.repeat);

    let rounds = leader.rounds();
    let mut figures = leader.times.into_iter().map(lower_quartile).zip(entrants);
    let (ours_ns, _) = figures.next()?;
    let (baseline_ns, baseline) = figures.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let ratio = ours_ns / baseline_ns;
    Some(Timing { ours_ns, baseline_ns, baseline: baseline.to_string(), ratio, rounds })
}

/// Carries out rank 0's `[entrant, iterations]`, and returns the nanoseconds per iteration.
fn turn(world: &Communicator, mut order: [u64; 2], repeat: Repeat<'_>) -> Option<f64> {
    raw::broadcast(world, 0, &mut order);
    let [entrant, iterations] = order;
    if entrant == DISMISS {
        return None;
    }
    // Untimed, to take the caches back from the previous entrant.
    repeat(entrant as usize, 1);
    raw::barrier(world);
    let start = Instant::now();
    repeat(entrant as usize, iterations);
    Some(raw::max(world, start.elapsed().as_secs_f64()) * 1e9 / iterations as f64)
}

struct Leader<'a> {
    world: &'a Communicator,
    repeat: Repeat<'a>,
    /// For each entrant, the iterations in one turn, and every turn's time per iteration.
    iterations: Vec<u64>,
    times: Vec<Vec<f64>>,
}

impl<'a> Leader<'a> {
    fn new(world: &'a Communicator, entrants: usize, repeat: Repeat<'a>) -> Self {
        let (iterations, times) = (vec![1; entrants], vec![Vec::new(); entrants]);
        let mut leader = Self { world, repeat, iterations, times };
        for _ in 0..2 {
            leader.round();
        }
        leader.times.iter_mut().for_each(Vec::clear);
        leader
    }

    fn rounds(&self) -> usize {
        self.times[0].len()
    }

    /// Gives each entrant a turn, with a different one going first, and returns our time.
    fn round(&mut self) -> f64 {
        let (entrants, round) = (self.times.len(), self.rounds());
        for entrant in (0..entrants).map(|place| (place + round) % entrants) {
            let order = [entrant as u64, self.iterations[entrant]];
            let time = turn(self.world, order, self.repeat).expect("nobody was dismissed");
            self.times[entrant].push(time);
            // Only upwards, so that one disturbed turn does not shorten the next.
            self.iterations[entrant] = order[1].max((TURN / time.max(1.0)) as u64);
        }
        self.times[0][round]
    }

    /// Lets criterion choose the number of rounds, and compare our time with its last run's.
    fn run_criterion(&mut self, case: &str) {
        let mut criterion = Criterion::default()
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_millis(1600))
            .sample_size(10)
            .nresamples(2000);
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
