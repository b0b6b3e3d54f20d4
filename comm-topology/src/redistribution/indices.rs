//! What one rank moves between two ownerships by index. It knows nothing about MPI.

use std::collections::BTreeMap;

use super::{Local, Schedule};
use crate::indexed::directory::{Common, Fault, Kind};
use crate::mover::block::Block;
use crate::mover::part::{LONG_RUN, Part};

/// The first of this rank's indices that is not wanted exactly once.
pub(super) fn fault(rank: usize, owned: &[u64], common: &BTreeMap<usize, Common>) -> Option<Fault> {
    let (mut takers, mut faults) = (vec![None; owned.len()], Vec::new());
    for (&peer, Common { owned: positions, .. }) in common {
        for &position in positions {
            let index = owned[position as usize];
            match &mut takers[position as usize] {
                Some(first) => {
                    faults.push(Fault { index, kind: Kind::TwoTakers, ranks: [*first, peer] });
                }
                none => *none = Some(peer),
            }
        }
    }
    let left = owned.iter().zip(takers).filter(|(_, taker)| taker.is_none());
    let left = left.map(|(&index, _)| Fault { index, kind: Kind::NoTaker, ranks: [rank; 2] });
    left.chain(faults).min()
}

/// The schedule of `rank`, with at most `limit` cells in a message.
pub(super) fn schedule(rank: usize, common: BTreeMap<usize, Common>, limit: usize) -> Schedule {
    let mut schedule = Schedule::default();
    for (peer, Common { owned, wanted }) in common {
        if peer == rank {
            schedule.local = local(&owned, &wanted);
        } else {
            let parts = |all: &[u32]| all.chunks(limit).map(|it| Part::of_entries(it, 1)).collect();
            schedule.add_peer(peer, parts(&owned), parts(&wanted));
        }
    }
    schedule
}

fn local(from: &[u32], to: &[u32]) -> Local {
    let pairs: Vec<_> = from.iter().zip(to).map(|(&from, &to)| [from, to]).collect();
    let mut local = Local::default();
    for run in pairs.chunk_by(|a, b| a.map(|position| position + 1) == *b) {
        let [from, to] = run[0].map(|position| position as usize);
        if run.len() >= LONG_RUN {
            local.blocks.push(Block::adjacent(from, to, run.len()));
        } else {
            local.pairs.extend(run);
        }
    }
    local
}
