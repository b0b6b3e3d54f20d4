//! What all the communicators derived from one adopted communicator share: a private duplicate for
//! the library's own messages, its tags, and the node's shared memory.

use std::rc::Rc;

use crate::channel::arena::Arena;
use crate::channel::line::Switchboard;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::sys::comm::Comm;
use crate::wait::{Site, wait_until};

/// The tags with a fixed use. One serves all communicators, since each use follows an agreement
/// round: no rank sends before its receiver has left the previous use.
pub(crate) mod tag {
    /// No message has this tag, so probing for it only makes MPI progress.
    pub(crate) const IDLE: u32 = 0;
    pub(crate) const PAIRWISE: u32 = 1;
    pub(crate) const SPARSE: u32 = 2;
    pub(crate) const FIRST_LINE: u32 = 3;
}

#[derive(Debug)]
pub(crate) struct Fabric {
    pub(crate) comm: Rc<Comm>,
    /// The ranks on this node, ascending.
    pub(crate) node: Vec<usize>,
    pub(crate) arena: Option<Rc<Arena>>,
    pub(crate) switchboard: Rc<Switchboard>,
}

impl Fabric {
    /// A fabric that reaches every rank of `comm`. Collective, and nothing else may be in progress.
    pub(crate) fn reaching(runtime: &Runtime, comm: &Comm) -> Result<Rc<Self>> {
        // Every rank of `comm` has each fabric that includes them all, so all pick the same.
        for fabric in runtime.fabrics.borrow().iter() {
            if fabric.comm.includes(comm)? {
                return Ok(Rc::clone(fabric));
            }
        }
        let comm = Rc::new(comm.duplicate()?);
        let node_comm = comm.split_by_node()?;
        // SAFETY: the communicator is new, so this is the first call on it on every rank.
        let node = unsafe { node_comm.all_gather_value(comm.rank) }?;
        let arena = Arena::create(&comm, &node_comm, runtime.settings.shared_memory)?.map(Rc::new);
        let switchboard = Rc::new(Switchboard::new(Rc::clone(&comm))?);
        let fabric = Rc::new(Self { comm, node, arena, switchboard });
        runtime.fabrics.borrow_mut().push(Rc::clone(&fabric));
        Ok(fabric)
    }

    /// Where a rank of the fabric stands among the ranks on this node, if it is one of them.
    pub(crate) fn node_rank(&self, rank: usize) -> Option<usize> {
        self.node.binary_search(&rank).ok()
    }

    pub(crate) fn progress(&self) -> Result<()> {
        self.comm.probe(Some(self.comm.rank), Some(tag::IDLE))?;
        self.switchboard.reap_some()
    }

    /// Closes every channel, so that a rank which still waits for us finds out.
    pub(crate) fn hang_up(&self) {
        self.switchboard.hang_up_all();
        self.arena.iter().for_each(|arena| arena.close_all());
    }

    /// Completes all traffic and frees the shared memory. Collective, within `MPI_Finalize`, after
    /// `hang_up`.
    pub(crate) fn shut_down(&self) -> Result<()> {
        let site = Site::here("the end of MPI");
        wait_until(site, None, || Ok(self.switchboard.is_idle()))?;
        let mut barrier = self.comm.start_barrier()?;
        wait_until(site, None, || barrier.test())?;
        // SAFETY: channels check that MPI is alive before they send or receive, and no user code
        // runs between here and the moment that MPI is marked as finalised.
        self.arena.as_ref().map_or(Ok(()), |arena| unsafe { arena.free() })
    }
}
