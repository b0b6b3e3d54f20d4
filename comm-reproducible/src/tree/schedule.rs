//! Chooses what a rank sends and combines, from who owns which indices and who shares a node.
//!
//! Ranks line up in order of their first index, so that neighbours can combine what they hold.

use comm_core::Result;
use comm_core::internal::agreement::{Call, agree, agree_on_max};
use comm_core::internal::plan::placement;
pub(super) use comm_core::internal::plan::schedule::aligned_len;
use comm_core::internal::plan::schedule::{Grouping, NodeMap, OrderedSchedule, UNMERGED_BYTES};

use crate::IndexMap;
use crate::index_map::layout::Layout;

pub(super) fn schedule(
    layout: &Layout,
    nodes: &NodeMap,
    position: usize,
) -> Result<OrderedSchedule> {
    let ranges = |rank| layout.ranges(rank).iter().cloned();
    OrderedSchedule::new(nodes, position, Grouping::Tree, layout.len(), ranges)
}

/// Agrees on `call`, and on a schedule for values of `size` bytes. It goes node by node, unless that
/// parts the neighbours and so makes the messages long.
pub(super) fn agreed(
    map: &IndexMap,
    call: &Call<'_>,
    size: usize,
    checked: Result<()>,
) -> Result<OrderedSchedule> {
    let IndexMap { comm, layout, .. } = map;
    let ours = |nodes: &NodeMap| schedule(layout, nodes, nodes.position(comm.rank()));
    let mut unmerged = 0;
    let by_node = checked.and_then(|()| {
        let nodes = placement(comm).nodes.in_order(layout.ranks_by_first_index()?);
        let schedule = ours(&nodes)?;
        if nodes.is_interleaved() {
            unmerged = schedule.width().saturating_mul(size);
        }
        Ok(schedule)
    });
    let (by_node, unmerged) = agree_on_max(comm, call, by_node, unmerged)?;
    if unmerged <= UNMERGED_BYTES {
        return Ok(by_node);
    }
    agree(comm, call, layout.ranks_by_first_index().and_then(|order| ours(&NodeMap::flat(order))))
}
