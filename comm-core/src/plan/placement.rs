//! What the ranks of a communicator work out once about their nodes, for all its reductions.

use std::rc::Rc;

use super::schedule::{Grouping, NodeMap, OrderedSchedule, Step};
use crate::channel::members::Members;
use crate::error::Result;
use crate::sys::comm::Comm;

/// Where a communicator's ranks are, as this rank sees it. Duplicates share it.
#[derive(Debug)]
pub struct Placement {
    /// The ranks, node by node.
    pub nodes: NodeMap,
    /// This rank's position there.
    pub position: usize,
    /// `None` unless the nodes interleave the ranks.
    pub rank_order: Option<RankOrder>,
}

/// How the agreement round keeps values in rank order, though its steps follow the nodes.
#[derive(Debug)]
pub struct RankOrder {
    /// Its steps are the round's.
    pub schedule: OrderedSchedule,
    /// The most values in a message of any rank.
    pub width: usize,
}

impl Placement {
    /// # Safety
    /// Every rank must make this call next on `comm`, whose `members` these are.
    pub(crate) unsafe fn find(members: &Members, comm: &Comm) -> Result<Rc<Self>> {
        let nodes = NodeMap::new(&members.node_of);
        let (position, mut rank_order) = (nodes.position(members.rank), None);
        if nodes.is_interleaved() {
            let schedule = OrderedSchedule::of_ranks(&nodes, position, Grouping::Free);
            let ours = schedule.as_ref().map_or(0, OrderedSchedule::width);
            // SAFETY: all ranks have the same nodes, so all are here.
            let width = unsafe { comm.all_gather_value(ours) }?.into_iter().fold(1, usize::max);
            rank_order = Some(RankOrder { schedule: schedule?, width });
        }
        Ok(Rc::new(Self { nodes, position, rank_order }))
    }

    /// This rank's steps, for an operation that commutes.
    pub fn steps(&self) -> Vec<Step> {
        self.nodes.steps(self.position)
    }
}
