//! The derived-datatype transport: MPI reads and writes the user's arrays itself.

use comm_collectives::Collectives;
use comm_collectives::op::LogicalOr;
use comm_core::internal;
use comm_core::internal::channel::{Direct, Strided};
use comm_core::internal::progress::Site;
use comm_core::internal::sys::chunk_limit;
use comm_core::{Communicator, Element, Result};
use comm_topology::internal::{Block, Mover, Part, Writer};

/// One exchange for each field, with the peers of `mover`. A datatype describes a single array.
///
/// `None` on every rank if some message is longer than a network may take: only packed ones can be cut.
pub(crate) fn connect(
    comm: &Communicator,
    site: Site,
    mover: &Mover,
    padded_len: usize,
    sizes: &[usize],
) -> Result<Option<Vec<Direct>>> {
    if comm.all_reduce(&mover.routes().any(|route| route.longest() > chunk_limit()), LogicalOr)? {
        return Ok(None);
    }
    let field = |&size: &usize| {
        let boxes = |part: &Part| part.blocks.iter().map(|block| strided(block, size)).collect();
        let routes = mover.routes().map(|route| internal::channel::Route {
            peer: route.peer,
            send: boxes(&route.link.owned),
            receive: boxes(&route.link.ghosts),
        });
        Direct::connect(comm, site, padded_len * size, &routes.collect::<Vec<_>>())
    };
    sizes.iter().map(field).collect::<Result<_>>().map(Some)
}

/// The array's side of `block`, in bytes and in the message's order.
fn strided(block: &Block, size: usize) -> Strided {
    let mut block = block.clone();
    block.turn(true);
    let axes = block.loops.iter().map(|level| (level.count, level.from * size as isize)).collect();
    Strided { offset: block.from * size, run: block.run * size, axes }
}

/// Exchanges each field with the other ranks.
pub(crate) struct Exchange<'a> {
    pub(crate) site: Site,
    pub(crate) fields: std::slice::IterMut<'a, Direct>,
}

impl Writer for Exchange<'_> {
    fn field<T: Element>(&mut self, array: &mut [T]) -> Result<()> {
        self.fields.next().expect("one exchange for each field").exchange(self.site, array)
    }
}
