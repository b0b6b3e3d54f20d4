//! Chooses a plan's schedules, from its order, its operation and the nodes. Knows nothing of MPI.

use comm_core::Result;
use comm_core::internal::plan::Placement;
use comm_core::internal::plan::schedule::{self, Grouping, OrderedSchedule, Step};

use super::Order;
use super::halving::{self, Move};

/// What one rank does.
pub(super) struct Schedules {
    /// The opening round, in which only one rank of each node crosses the network.
    pub(super) steps: Vec<Step>,
    /// What those steps carry, if the order keeps them from merging all that they meet.
    pub(super) unmerged: Option<OrderedSchedule>,
    /// For a long vector.
    pub(super) moves: Vec<Move>,
}

impl Schedules {
    pub(super) fn new(placement: &Placement, order: Order, commutes: bool) -> Result<Self> {
        let (nodes, position) = (&placement.nodes, placement.position);
        let (rank, size) = (nodes.ranks()[position], nodes.ranks().len());
        let (grouping, moves) = match order {
            Order::Tree => {
                ((!nodes.is_flat()).then_some(Grouping::Tree), halving::tree_order(rank, size))
            }
            Order::Fastest if halving::may_go_by_node(nodes, commutes) => {
                (None, halving::by_node(nodes, position))
            }
            Order::Fastest => (Some(Grouping::Free), halving::fastest(rank, size)),
        };
        let steps = match (order, grouping) {
            (Order::Tree, None) => schedule::tree_order(rank, size),
            _ => placement.steps(),
        };
        let unmerged =
            grouping.map(|it| OrderedSchedule::of_ranks(nodes, position, it)).transpose()?;
        Ok(Self { steps, unmerged, moves })
    }

    /// The most vectors in one of this rank's messages of the opening round.
    pub(super) fn width(&self) -> usize {
        self.unmerged.as_ref().map_or(1, OrderedSchedule::width)
    }
}
