//! The unused ranges of a segment of shared memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// No two ranges touch.
#[derive(Debug, Default, PartialEq)]
pub(super) struct FreeList {
    /// The end of each range, by its start.
    ends: BTreeMap<usize, usize>,
    /// The length and the start of each.
    by_length: BTreeSet<(usize, usize)>,
}

impl FreeList {
    pub(super) fn new(len: usize) -> Self {
        let mut list = Self::default();
        list.insert(0..len);
        list
    }

    /// The tightest fit, so that pages already in memory are used before the untouched rest.
    pub(super) fn take(&mut self, len: usize) -> Option<usize> {
        let &(_, start) = self.by_length.range((len, 0)..).next()?;
        let end = self.remove(start)?;
        self.insert(start + len..end);
        Some(start)
    }

    pub(super) fn give(&mut self, Range { mut start, end }: Range<usize>) {
        let end = self.remove(end).unwrap_or(end);
        if let Some((&before, _)) = self.ends.range(..start).next_back().filter(|it| *it.1 == start)
        {
            self.remove(before);
            start = before;
        }
        self.insert(start..end);
    }

    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.len(), range.start));
        }
    }

    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.ends.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_ranges_join_in_any_order() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut free = FreeList::new(30);
            assert_eq!([10, 10, 11, 10].map(|n| free.take(n)), [Some(0), Some(10), None, Some(20)]);
            assert_eq!(free.take(1), None);
            order.into_iter().for_each(|i| free.give(10 * i..10 * i + 10));
            assert_eq!(free, FreeList::new(30));
        }
    }
}
