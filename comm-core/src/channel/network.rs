//! What all the communicators derived from one adopted communicator share: a private duplicate for
//! the library's own messages, its links, and the node's shared memory.

use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use super::arena::{self, Arena};
use super::chunked::Chunked;
use super::links::Links;
use crate::error::Result;
use crate::progress::engine::Engine;
use crate::progress::monitor::Monitor;
use crate::progress::site::{Awaiting, Site};
use crate::progress::wait::Waiter;
use crate::settings::Settings;
use crate::sys::comm::Comm;

/// Tells this process from all others, also from those of another `MPI_COMM_WORLD`.
pub(crate) static PROCESS: LazyLock<u64> =
    LazyLock::new(|| RandomState::new().hash_one(std::process::id()));

/// What each rank tells all others when a network is made.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Introduction {
    process: u64,
    /// The lowest rank on its node.
    node: usize,
    /// The bytes of shared memory that it wants and can afford.
    segment: usize,
    strict: u32,
    profile: u16,
    trace: u16,
}

#[derive(Debug)]
pub(crate) struct Network {
    pub(crate) comm: Rc<Comm>,
    /// Ascending.
    processes: Vec<u64>,
    /// For each rank, the lowest rank on its node.
    pub(super) node_of: Vec<usize>,
    /// The ranks on this node, ascending.
    node: Vec<usize>,
    /// Whether ranks of one node use shared memory. The same on all ranks, as are the next three.
    pub(crate) shares_memory: bool,
    pub(crate) strict: bool,
    pub(crate) profile: bool,
    pub(crate) trace: bool,
    pub(super) arena: Option<Rc<Arena>>,
    pub(super) links: Rc<Links>,
    pub(crate) chunked: Chunked,
    pub(crate) monitor: Rc<Monitor>,
}

impl Network {
    /// How many messages the MPI links have sent to each rank.
    pub(crate) fn messages_sent(&self) -> Vec<u64> {
        self.links.messages_sent()
    }

    /// The first of `known` that reaches every rank of `comm`. All ranks pick the same, since each
    /// has every network that includes them all, in the same order.
    ///
    /// # Safety
    /// Every rank must make this call next on `comm`.
    pub(crate) unsafe fn reaching(known: &[Rc<Self>], comm: &Comm) -> Result<Option<Rc<Self>>> {
        // Not `MPI_Group_difference`, which is quadratic in the ranks on Open MPI.
        // SAFETY: all ranks are here.
        let wanted = unsafe { comm.all_gather_value(*PROCESS) }?;
        let reaches =
            |it: &&Rc<Self>| wanted.iter().all(|id| it.processes.binary_search(id).is_ok());
        Ok(known.iter().find(reaches).cloned())
    }

    /// Collective, and nothing else may be in progress on `comm`.
    pub(crate) fn create(engine: &Engine, settings: Settings, comm: &Comm) -> Result<Rc<Self>> {
        let comm = Rc::new(comm.duplicate()?);
        let node_comm = comm.split_by_node()?;
        // SAFETY: the communicator is new, so this is the first call on it on every rank.
        let node = unsafe { node_comm.all_gather_value(comm.rank) }?;
        let ours = Introduction {
            process: *PROCESS,
            node: node[0],
            segment: arena::affordable(settings, node.len()),
            strict: settings.strict.into(),
            profile: settings.profile.into(),
            trace: settings.trace.into(),
        };
        // SAFETY: as above.
        let all = unsafe { comm.all_gather_value(ours) }?;
        let segment = all.iter().map(|rank| rank.segment).min().unwrap_or(0);
        let arena = Arena::create(&comm, &node_comm, segment)?;
        let mut processes: Vec<_> = all.iter().map(|rank| rank.process).collect();
        processes.sort_unstable();

        let network = Rc::new(Self {
            processes,
            node_of: all.iter().map(|rank| rank.node).collect(),
            node,
            shares_memory: arena.is_some(),
            // A launcher may pass a variable to some nodes only.
            strict: all.iter().any(|rank| rank.strict != 0),
            profile: all.iter().any(|rank| rank.profile != 0),
            trace: all.iter().any(|rank| rank.trace != 0),
            arena: arena.and_then(|node| node.arena).map(Rc::new),
            links: Links::new(Rc::clone(&comm))?,
            chunked: Chunked::new(Rc::clone(&comm)),
            monitor: Rc::new(Monitor::connect(Rc::clone(&comm))?),
            comm,
        });
        engine.add_traffic(network.links.clone());
        engine.add_traffic(network.chunked.wire.clone());
        engine.add_monitor(Rc::clone(&network.monitor));
        Ok(network)
    }

    /// Where a rank of the network stands among the ranks on this node, if it is one of them.
    pub(super) fn node_rank(&self, rank: usize) -> Option<usize> {
        self.node.binary_search(&rank).ok()
    }

    /// Closes every channel, so that a rank which still waits for us finds out.
    pub(crate) fn hang_up(&self) -> Result<()> {
        self.arena.iter().for_each(|arena| arena.close_all());
        self.links.hang_up_all()
    }

    /// Waits until all ranks have hung up and their channels' traffic has ended. Collective, within
    /// `MPI_Finalize`.
    pub(crate) fn await_silence(&self, site: Site) -> Result<()> {
        Waiter::new(site, Awaiting::Unaccounted).until(None, || self.links.try_close())?;
        self.meet(site)
    }

    /// Waits until all ranks have come this far. Collective, within `MPI_Finalize`.
    pub(crate) fn meet(&self, site: Site) -> Result<()> {
        let mut barrier = self.comm.start_barrier()?;
        Waiter::new(site, Awaiting::Unaccounted).until(None, || barrier.test())
    }

    /// Frees what the network holds. Collective.
    ///
    /// # Safety
    /// It follows `await_silence` on all networks, and no wait or user code may follow it.
    pub(crate) unsafe fn shut_down(&self) -> Result<()> {
        // SAFETY: all ranks are here. Channels check that MPI is alive before they send or receive,
        // and it is marked as finalised before any user code runs.
        unsafe {
            self.monitor.close()?;
            self.arena.as_ref().map_or(Ok(()), |arena| arena.free())
        }
    }
}
