//! The receives that wait for a probe to find their message. Knows nothing of MPI.
//!
//! A message goes to the earliest receive that selects it, which takes O(log n) to find.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::sys::p2p::Pattern;

/// A receive's place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) pattern: Pattern,
    order: u64,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// Each receive's operation.
    receives: BTreeMap<Place, usize>,
    /// Those of known capacity, which can be posted as soon as they are in nobody's way.
    bounded: BTreeSet<Place>,
    next_order: u64,
    last_visited: Option<Pattern>,
}

impl Queue {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.receives.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.receives.len()
    }

    pub(super) fn push(&mut self, pattern: Pattern, operation: usize, is_bounded: bool) -> Place {
        let place = Place { pattern, order: self.next_order };
        self.next_order += 1;
        self.receives.insert(place, operation);
        self.bounded.extend(is_bounded.then_some(place));
        place
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<usize> {
        self.bounded.remove(&place);
        self.receives.remove(&place)
    }

    fn first_with(&self, pattern: Pattern) -> Option<Place> {
        let (&place, _) = self.receives.range(Place { pattern, order: 0 }..).next()?;
        (place.pattern == pattern).then_some(place)
    }

    /// The first receive of each pattern that selects a message.
    fn selecting(&self, source: usize, tag: u32) -> impl Iterator<Item = Place> {
        let with_source = move |source| [Some(tag), None].map(|tag| Pattern { source, tag });
        [Some(source), None].into_iter().flat_map(with_source).filter_map(|it| self.first_with(it))
    }

    /// The earliest receive that selects a message.
    pub(super) fn earliest(&self, source: usize, tag: u32) -> Option<Place> {
        self.selecting(source, tag).min_by_key(|place| place.order)
    }

    /// Whether a receive from before `order` could select a message that `pattern` does.
    fn precedes(&self, pattern: Pattern, order: u64) -> bool {
        match pattern {
            Pattern { source: Some(source), tag: Some(tag) } => {
                self.earliest(source, tag).is_some_and(|place| place.order < order)
            }
            _ => self.receives.keys().any(|it| it.order < order && it.pattern.overlaps(pattern)),
        }
    }

    /// Whether a new receive could take a message that is due to one of these.
    #[inline]
    pub(super) fn contests(&self, pattern: Pattern) -> bool {
        !self.is_empty() && self.precedes(pattern, u64::MAX)
    }

    /// A receive of known capacity that is in nobody's way, now that one for `gone` has left.
    pub(super) fn unblocked_by(&self, gone: Pattern) -> Option<Place> {
        let is_free =
            |it: &Place| self.bounded.contains(it) && !self.precedes(it.pattern, it.order);
        match gone {
            _ if self.bounded.is_empty() => None,
            Pattern { source: Some(source), tag: Some(tag) } => {
                self.selecting(source, tag).find(is_free)
            }
            _ => self.bounded.iter().copied().filter(|it| it.pattern.overlaps(gone)).find(is_free),
        }
    }

    /// Each pattern in turn, round and round.
    pub(super) fn visit(&mut self) -> Option<Pattern> {
        let after = self.last_visited.map(|pattern| Place { pattern, order: u64::MAX });
        let later =
            after.and_then(|after| self.receives.range((Excluded(after), Unbounded)).next());
        self.last_visited = later.or(self.receives.first_key_value()).map(|(it, _)| it.pattern);
        self.last_visited
    }
}
