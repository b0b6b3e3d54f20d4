//! Who owns which global indices: the validated content of an index map. Knows nothing of MPI.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use comm_core::internal::error;
use comm_core::internal::memory::try_collect;
use comm_core::{Error, ErrorKind, Result};

/// The most ranges in a map, over all ranks. Every rank holds them all.
pub(crate) const MAX_RANGES: usize = 1 << 26;

/// The range `start..end` and its owner, as `[start, end, rank]`: the form in which it travels.
pub(crate) type Claim = [u64; 3];

#[derive(Debug)]
pub(crate) struct Layout {
    /// Rank by rank, each in its local order. None is empty, or continues the one before it.
    ranges: Vec<Range<u64>>,
    /// Where each rank's ranges start, and where the last rank's end.
    offsets: Vec<usize>,
    /// The first index and the owner of every range, in ascending order.
    owners: Vec<(u64, usize)>,
    len: u64,
}

impl Layout {
    /// Checks that the claims cover `0..len` exactly once, for some `len`. Those of one rank come
    /// in its local order.
    pub(crate) fn new(size: usize, mut claims: Vec<Claim>) -> Result<Self> {
        check_count(claims.len() as u64)?;
        for &[start, end, rank] in &claims {
            if rank >= size as u64 {
                return Err(invalid(format!("index {start} goes to rank {rank} of {size} ranks")));
            } else if end < start {
                return Err(invalid(format!("rank {rank} has the reversed range {start}..{end}")));
            }
        }
        claims.retain(|[start, end, _]| start < end);
        claims.sort_by_key(|&[_, _, rank]| rank);
        claims.dedup_by(|&mut [start, end, rank], before| {
            let continues = [start, rank] == [before[1], before[2]];
            before[1] = if continues { end } else { before[1] };
            continues
        });
        let ranges = try_collect(claims.iter().map(|&[start, end, _]| start..end))?;
        let first_of = |rank| claims.partition_point(|claim| claim[2] < rank as u64);
        let offsets = try_collect((0..=size).map(first_of))?;

        claims.sort_unstable();
        let len = check_cover(&claims)?;
        let owners = try_collect(claims.iter().map(|&[start, _, rank]| (start, rank as usize)))?;
        Ok(Self { ranges, offsets, owners, len })
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Tells whether ranks hold the same layout.
    pub(crate) fn hash(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((&self.owners, self.len))
    }

    pub(crate) fn ranges(&self, rank: usize) -> &[Range<u64>] {
        &self.ranges[self.offsets[rank]..self.offsets[rank + 1]]
    }

    pub(crate) fn owner(&self, index: u64) -> Option<usize> {
        let after = self.owners.partition_point(|&(start, _)| start <= index);
        (index < self.len).then(|| self.owners[after - 1].1)
    }

    /// Claims that give the same owners again.
    pub(crate) fn claims(&self) -> Result<Vec<Claim>> {
        let ends = self.owners.iter().skip(1).map(|&(start, _)| start).chain([self.len]);
        let owned = self.owners.iter().zip(ends);
        try_collect(owned.map(|(&(start, rank), end)| [start, end, rank as u64]))
    }

    /// The ranks in order of their first index, and then the empty ones.
    pub(crate) fn ranks_by_first_index(&self) -> Result<Vec<usize>> {
        let size = self.offsets.len() - 1;
        let mut unseen = comm_core::internal::memory::try_vec(size, true)?;
        let candidates = self.owners.iter().map(|&(_, rank)| rank).chain(0..size);
        try_collect(candidates.filter(|&rank| std::mem::take(&mut unseen[rank])))
    }

    /// The lowest index to which the two layouts give different owners.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<u64> {
        let starts = self.owners.iter().chain(&other.owners).map(|&(start, _)| start);
        starts.chain([self.len, other.len]).filter(|&i| self.owner(i) != other.owner(i)).min()
    }
}

pub(crate) fn check_count(ranges: u64) -> Result<()> {
    if ranges <= MAX_RANGES as u64 {
        return Ok(());
    }
    let message = format!(
        "an index map of {ranges} ranges or more passes the limit of {MAX_RANGES}; \
         the exact sum needs no map"
    );
    Err(error(ErrorKind::Limit, message))
}

pub(crate) fn invalid(message: String) -> Error {
    error(ErrorKind::InvalidArgument, format!("in the index map, {message}"))
}

/// Gives the global length of sorted, non-empty claims that leave no gap and do not overlap.
fn check_cover(claims: &[Claim]) -> Result<u64> {
    let (mut next, mut before) = (0, 0);
    for &[start, end, rank] in claims {
        if start > next {
            let cause = if next == 0 { "the map must start at 0" } else { "there is a gap" };
            return Err(invalid(format!(
                "no rank owns index {next}: {cause}, and the next range is rank {rank}'s \
                 {start}..{end}"
            )));
        } else if start < next {
            return Err(invalid(format!(
                "index {start} has two owners: the ranges of rank {before} and rank {rank} overlap"
            )));
        }
        (next, before) = (end, rank);
    }
    Ok(next)
}
