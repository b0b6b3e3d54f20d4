//! Many plans, many rounds and many ranks.

use std::fs;
use std::time::{Duration, Instant};

use comm_collectives::Collectives;
use comm_core::testing::Job;
use comm_core::{Communicator, ErrorKind, Select};

use crate::plans::{KINDS, Plan};

fn on_both_back_ends(ranks: usize, body: impl Fn(&Communicator)) {
    for shared in ["1", "0"] {
        Job::on(ranks)
            .timeout(Duration::from_secs(600))
            .env("COMM_SHARED_MEMORY", shared)
            .run(&body);
    }
}

/// Seeded by the rank, so that every rank is late, and drops, in its own way.
struct Random(u64);

impl Random {
    fn of(world: &Communicator) -> Self {
        Self(world.rank() as u64)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn dawdle(&mut self) {
        let micros = if self.below(500) == 0 { 2000 } else { self.below(40).saturating_sub(30) };
        let until = Instant::now() + Duration::from_micros(micros as u64);
        while Instant::now() < until {
            std::thread::yield_now();
        }
    }
}

/// Starts every plan before it finishes any.
fn nested(plans: &mut [Plan], round: u64, random: &mut Random) {
    if let Some((first, rest)) = plans.split_first_mut() {
        random.dawdle();
        first(round, &mut || {
            nested(rest, round + 1, random);
            random.dawdle();
        });
    }
}

fn exchange_often(world: &Communicator, rounds: u64) {
    let mut plans: Vec<Plan> = KINDS.iter().map(|build| build(world).unwrap()).collect();
    let (mut random, right) = (Random::of(world), (world.rank() + 1) % world.size());
    for round in 0..rounds {
        let wildcard = world.start_receive::<u64>(Select::Any, Select::Any).unwrap();
        plans.rotate_left(1);
        nested(&mut plans, round * 100, &mut random);
        world.send(right, (round % 8) as u32, &round).unwrap();
        let message = wildcard.wait().unwrap();
        assert_eq!((message.tag, message.data), ((round % 8) as u32, vec![round]));
    }
    world.barrier().unwrap();
    assert_eq!(world.try_probe::<u8>(Select::Any, Select::Any), Ok(None));
}

#[test]
fn plans_in_flight_together_never_mix() {
    on_both_back_ends(5, |world| exchange_often(world, 40));
}

#[test]
#[ignore = "heavy: 100,000 exchanges and reductions"]
fn a_hundred_thousand_rounds_never_mix() {
    on_both_back_ends(5, |world| exchange_often(world, 100_000 / KINDS.len() as u64));
}

/// Resident KiB, open files, and MPI's index for a new communicator.
fn footprint(world: &Communicator) -> [usize; 3] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    let probe = world.duplicate().unwrap();
    // SAFETY: the handle is live.
    let index = unsafe { mpi::ffi::RSMPI_Comm_c2f(probe.as_raw()) } as usize & 0x00FF_FFFF;
    [resident.parse().unwrap(), fs::read_dir("/proc/self/fd").unwrap().count(), index]
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "heavy: 70,000 communicators and plans"]
fn creating_and_dropping_leaks_nothing() {
    on_both_back_ends(3, |world| {
        let (mut random, mut held, mut warm) = (Random::of(world), Vec::new(), [0; 3]);
        for round in 0..70_000 {
            let mut plan = KINDS[round % KINDS.len()](&world.duplicate().unwrap()).unwrap();
            plan(round as u64, &mut || ());
            held.push(plan);
            if held.len() > 16 {
                drop(held.swap_remove(random.below(held.len())));
            }
            if round == 10_000 {
                warm = footprint(world);
            }
        }
        let end = footprint(world);
        println!("KiB, files and handle after 10,000: {warm:?}; after 70,000: {end:?}");
        // A leak of 70 bytes a round would show.
        assert!(end[0] < warm[0] + 4096 && end[1] <= warm[1] && end[2] < 2000);
    });
}

#[test]
#[ignore = "heavy: 3,000 communicators and plans at once"]
fn thousands_held_at_once_work_or_are_refused_by_all() {
    on_both_back_ends(3, |world| {
        let mut random = Random::of(world);
        for own_communicator in [false, true] {
            let mut held = Vec::new();
            for index in 0..3000 {
                let comm = if own_communicator { world.duplicate() } else { Ok(world.clone()) };
                match comm.and_then(|comm| KINDS[index % KINDS.len()](&comm)) {
                    Ok(plan) => held.push(plan),
                    Err(error) => {
                        println!("after {index}: {error}");
                        assert_eq!(error.kind(), ErrorKind::Mpi);
                        assert!(index > 1000 && error.to_string().contains("communicators"));
                        break;
                    }
                }
            }
            assert_eq!(world.all_gather(&held.len()).unwrap(), [held.len(); 3]);
            held.iter_mut().zip(0..).for_each(|(plan, round)| plan(round, &mut || ()));
            while !held.is_empty() {
                drop(held.swap_remove(random.below(held.len())));
            }
            exchange_often(world, 2);
        }
    });
}

#[test]
#[ignore = "heavy: 64 ranks"]
fn every_plan_works_on_sixty_four_ranks() {
    Job::on(64).timeout(Duration::from_secs(600)).run(|world| exchange_often(world, 3));
}
