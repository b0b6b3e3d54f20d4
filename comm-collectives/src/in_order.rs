//! Reduces slices element by element in rank order, where a node's ranks cannot all be merged.

use comm_core::internal::memory::elements;
use comm_core::internal::plan::Partial;
use comm_core::internal::plan::schedule::{Merge, OrderedSchedule, Slot};
use comm_core::{Element, Result};

use crate::carried::put;
use crate::op::Combine;

/// Carries out a schedule whose values are slices of `len` elements.
pub(crate) struct InOrder<'a, T, O: ?Sized> {
    pub(crate) schedule: &'a OrderedSchedule,
    /// The slots, back to back. It starts as this rank's input, with room for all.
    pub(crate) list: &'a mut Vec<T>,
    pub(crate) len: usize,
    pub(crate) op: &'a O,
}

impl<T, O: ?Sized> InOrder<'_, T, O> {
    fn slot(&self, slot: Slot) -> std::ops::Range<usize> {
        slot as usize * self.len..(slot as usize + 1) * self.len
    }

    /// The result, after the last step.
    pub(crate) fn result(&self) -> &[T] {
        &self.list[self.slot(self.schedule.root.expect("every rank has an operand"))]
    }
}

impl<T: Element, O: Combine<T> + ?Sized> Partial for InOrder<'_, T, O> {
    fn write(&mut self, step: usize, out: &mut [u8]) -> usize {
        let slots = self.schedule.stages[step].send.iter();
        slots.fold(0, |used, &slot| used + put(&self.list[self.slot(slot)], &mut out[used..]))
    }

    fn read(&mut self, step: usize, _: Merge, bytes: &[u8]) -> Result<()> {
        self.list.extend_from_slice(elements(bytes)?);
        for &[left, right] in &self.schedule.stages[step].combine {
            let (left, right, end) = (self.slot(left), self.slot(right), self.list.len());
            self.list.extend_from_within(left);
            let (operands, parent) = self.list.split_at_mut(end);
            self.op.append(parent, &operands[right]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use comm_core::internal::plan::schedule::simulation::{
        Cluster, Player, clusters, simulate, small_clusters,
    };
    use comm_core::internal::plan::schedule::{Grouping, NodeMap};

    use super::*;

    /// The first rank in a value, the one after its last, and a hash of how they were grouped.
    type Value = [u64; 3];

    fn join(left: Value, right: Value) -> Value {
        assert_eq!(left[1], right[0], "only adjacent ranks merge, the lower on the left");
        let hash = (left[2] ^ 0x55).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23) ^ right[2];
        [left[0], right[1], hash]
    }

    fn input(rank: usize) -> Vec<Value> {
        let rank = rank as u64;
        vec![[rank, rank + 1, rank], [rank, rank + 1, !rank]]
    }

    fn tree(values: &[Value]) -> Value {
        let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
        if left.is_empty() { right[0] } else { join(tree(left), tree(right)) }
    }

    fn check(Cluster { name, node_of }: Cluster) {
        let (nodes, size) = (NodeMap::new(&node_of), node_of.len());
        let column = |index: usize| Vec::from_iter((0..size).map(|rank| input(rank)[index]));
        for grouping in [Grouping::Tree, Grouping::Free] {
            let state = |(position, &rank)| {
                (rank, OrderedSchedule::of_ranks(&nodes, position, grouping).unwrap(), input(rank))
            };
            let mut states: Vec<_> = nodes.ranks().iter().enumerate().map(state).collect();
            let mut players = Vec::new();
            for (rank, schedule, list) in &mut states {
                let bytes = size_of_val(&list[..]);
                let steps =
                    schedule.stages.iter().map(|it| (it.step, it.width() * bytes)).collect();
                let partial = InOrder { schedule, list, len: 2, op: &join };
                players.push(Player { rank: *rank, steps, partial });
            }
            simulate(&mut players);

            let result = players[0].partial.result();
            for Player { partial, .. } in &players {
                assert_eq!(partial.result(), result, "{name}");
                assert_eq!(partial.list.len(), 2 * partial.schedule.slots, "{name}");
            }
            assert!(result.iter().all(|value| value[..2] == [0, size as u64]), "{name}");
            if grouping == Grouping::Tree {
                assert_eq!(result, [tree(&column(0)), tree(&column(1))], "{name}");
            }
        }
    }

    #[test]
    fn every_placement_keeps_the_rank_order_and_the_tree() {
        small_clusters().for_each(check);
        [48, 96, 128].into_iter().flat_map(|per_node| clusters(3001, per_node)).for_each(check);
    }

    #[test]
    #[ignore = "heavy: builds 65,536 schedules many times"]
    fn so_do_65536_ranks() {
        [48, 96, 128].into_iter().flat_map(|per_node| clusters(65_536, per_node)).for_each(check);
    }
}
