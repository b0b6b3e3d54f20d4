//! Finds the owners of global indices, without a table of them all on any rank.
//!
//! Each index has a *keeper*, chosen by hash, which hears from its owner and answers those who ask.

use std::collections::BTreeMap;

use comm_collectives::Collectives;
use comm_collectives::op::Commutative;
use comm_core::internal::agreement::Call;
use comm_core::internal::channel::sparse_exchange;
use comm_core::internal::error;
use comm_core::{Communicator, Element, ErrorKind, Result};
use rustc_hash::FxHashMap;

/// In place of a position in the owner's list: the sender wants to know that position.
const QUESTION: u64 = u64::MAX;

/// Positions in a rank's lists take 32 bits.
const MOST_INDICES: usize = u32::MAX as usize;

/// What a rank has in common with one other, or with itself. Both list the entries in one order.
#[derive(Debug, Default)]
pub(crate) struct Common {
    /// The positions in this rank's `owned` that the other wants, ascending.
    pub(crate) owned: Vec<u32>,
    /// The positions in this rank's `wanted` that the other owns.
    pub(crate) wanted: Vec<u32>,
}

/// Lists `indices`, but stops at the first one too many.
pub(crate) fn list(indices: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
    let indices = indices.into_iter();
    check_count(indices.size_hint().0)?;
    let list: Vec<_> = indices.take(MOST_INDICES + 1).collect();
    check_count(list.len()).map(|()| list)
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    if count <= MOST_INDICES {
        return Ok(());
    }
    Err(error(ErrorKind::Limit, format!("{count} indices exceed a rank's limit of {MOST_INDICES}")))
}

/// Matches what each rank wants with what the others own. Collective, after an agreement.
pub(crate) fn introduce(
    comm: &Communicator,
    call: &Call<'_>,
    owned: &[u64],
    wanted: &[u64],
) -> Result<BTreeMap<usize, Common>> {
    let mut by_owner = BTreeMap::<usize, Vec<[u32; 2]>>::new();
    for (position, [owner, theirs]) in (0..).zip(locate(comm, call, owned, wanted)?) {
        by_owner.entry(owner as usize).or_default().push([theirs, position]);
    }
    let (mut common, mut requests) = (BTreeMap::<usize, Common>::new(), BTreeMap::new());
    for (owner, mut pairs) in by_owner {
        // So that the owner reads its array from front to back.
        pairs.sort_unstable();
        requests.insert(owner, pairs.iter().map(|[theirs, _]| *theirs).collect());
        common.entry(owner).or_default().wanted = pairs.iter().map(|[_, ours]| *ours).collect();
    }
    for (rank, positions) in deliver(comm, call, requests)? {
        common.entry(rank).or_default().owned = positions;
    }
    Ok(common)
}

/// For each of `wanted`, its owner and its position in that rank's `owned`.
fn locate(
    comm: &Communicator,
    call: &Call<'_>,
    owned: &[u64],
    wanted: &[u64],
) -> Result<Vec<[u32; 2]>> {
    let mut letters = BTreeMap::<usize, Vec<[u64; 2]>>::new();
    let claims = (0..).zip(owned).map(|(position, &index)| [index, position]);
    for entry in claims.chain(wanted.iter().map(|&index| [index, QUESTION])) {
        letters.entry(keeper(entry[0], comm.size())).or_default().push(entry);
    }
    let (answers, fault) = answer(&deliver(comm, call, letters)?);
    Fault::share(comm, fault)?;

    let answers = deliver(comm, call, answers)?.into_iter();
    let mut answers: FxHashMap<_, _> = answers.map(|(from, it)| (from, it.into_iter())).collect();
    let next = |&index: &u64| answers.get_mut(&keeper(index, comm.size()))?.next();
    Ok(wanted.iter().map(next).collect::<Option<_>>().expect("an answer to every question"))
}

/// Neighbouring indices share a keeper, so that a rank that owns a range writes to few.
fn keeper(index: u64, ranks: usize) -> usize {
    let mixed = (index >> 6).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    ((u128::from(mixed) * ranks as u128) >> 64) as usize
}

/// A keeper's work on the letters that it got, which ascend by sender.
fn answer(letters: &[(usize, Vec<[u64; 2]>)]) -> (BTreeMap<usize, Vec<[u32; 2]>>, Option<Fault>) {
    let entries = letters.iter().flat_map(|(from, it)| it.iter().map(move |entry| (*from, *entry)));
    let (mut places, mut faults) = (FxHashMap::<u64, [u32; 2]>::default(), Vec::new());
    for (rank, [index, position]) in entries.clone().filter(|(_, entry)| entry[1] != QUESTION) {
        let place = [rank as u32, position as u32];
        let first = *places.entry(index).or_insert(place);
        if first != place {
            faults.push(Fault { index, kind: Kind::TwoOwners, ranks: [first[0] as usize, rank] });
        }
    }
    let mut answers = BTreeMap::<usize, Vec<_>>::new();
    for (rank, [index, _]) in entries.filter(|(_, entry)| entry[1] == QUESTION) {
        match places.get(&index) {
            Some(&place) => answers.entry(rank).or_default().push(place),
            None => faults.push(Fault { index, kind: Kind::NoOwner, ranks: [rank; 2] }),
        }
    }
    (answers, faults.into_iter().min())
}

fn deliver<T: Element>(
    comm: &Communicator,
    call: &Call<'_>,
    messages: BTreeMap<usize, Vec<T>>,
) -> Result<Vec<(usize, Vec<T>)>> {
    let messages: Vec<_> = messages.iter().map(|(&to, message)| (to, &message[..])).collect();
    sparse_exchange(comm, call, &messages)
}

/// What is wrong with an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    TwoOwners,
    NoOwner,
    TwoTakers,
    NoTaker,
}

/// A mistake in the lists, which one rank has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fault {
    pub(crate) index: u64,
    pub(crate) kind: Kind,
    pub(crate) ranks: [usize; 2],
}

impl Fault {
    /// Makes the fault with the lowest index every rank's error. Collective.
    pub(crate) fn share(comm: &Communicator, found: Option<Self>) -> Result<()> {
        let words = |Self { index, kind, ranks: [a, b] }| [index, kind as u64, a as u64, b as u64];
        let least = Commutative(<[u64; 4]>::min);
        let [index, kind, a, b] = comm.all_reduce(&found.map_or([u64::MAX; 4], words), least)?;
        let kinds = [Kind::TwoOwners, Kind::NoOwner, Kind::TwoTakers, Kind::NoTaker];
        let Some(kind) = kinds.get(kind as usize) else { return Ok(()) };
        let by = match a == b {
            true => format!("twice by rank {a}"),
            false => format!("by both rank {a} and rank {b}"),
        };
        let message = match kind {
            Kind::TwoOwners => format!("index {index} is owned {by}"),
            Kind::NoOwner => format!("rank {a} needs index {index}, but no rank owns it"),
            Kind::TwoTakers => format!("index {index} is to be owned {by}"),
            Kind::NoTaker => format!("rank {a} owns index {index}, but no rank is to own it"),
        };
        let ranks = [a as usize, b as usize];
        Err(error(ErrorKind::InvalidArgument, message).naming(&ranks[usize::from(a == b)..]))
    }
}

#[cfg(test)]
mod tests {
    use super::keeper;

    #[test]
    fn no_keeper_gets_much_more_than_its_share() {
        for (ranks, stride) in [(7, 1), (64, 1), (64, 64), (64, 4096), (100, 1 << 40)] {
            let mut loads = vec![0; ranks];
            (0..4096 * ranks as u64).for_each(|n| loads[keeper(n * stride, ranks)] += 1);
            assert!(loads.iter().all(|&load| load < 2 * 4096), "{stride}: {loads:?}");
        }
    }
}
