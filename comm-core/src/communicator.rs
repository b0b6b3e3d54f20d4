//! The communicator: who is in it, and how to derive others from it.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use crate::agreement::call::Call;
use crate::agreement::{Agreement, agree};
use crate::error::{ErrorKind, Result, error};
use crate::fabric::Fabric;
use crate::runtime::{self, Runtime};
use crate::sys::comm::Comm;
use crate::wait::Site;

/// A group of ranks that can exchange messages.
///
/// A clone is another handle to the same communicator; [`duplicate`](Self::duplicate) makes a new
/// one. Dropping a handle never waits for another rank. A handle that outlives MPI returns
/// [`ErrorKind::Finalized`] and drops quietly. As MPI requires, receive all of a communicator's
/// messages before you drop it; one that holds a message is never given back to MPI.
///
/// A *collective* call must be made by every rank of the communicator, in the same order. If the
/// ranks' calls differ, each gets the same [`ErrorKind::Disagreement`].
///
/// A handle stays on the thread that started MPI:
///
/// ```compile_fail,E0277
/// comm_core::run(|world| {
///     let world = world.clone();
///     std::thread::spawn(move || world.rank());
///     Ok(())
/// });
/// ```
///
/// ```compile_fail,E0277
/// comm_core::run(|world| {
///     std::thread::scope(|threads| drop(threads.spawn(|| world.rank())));
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct Communicator(Rc<Inner>);

struct Inner {
    /// Carries the user's messages and MPI's own collectives.
    comm: Rc<Comm>,
    members: Rc<Members>,
    agreement: RefCell<Agreement>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(runtime) = runtime::current() {
            runtime.retired.borrow_mut().push(Rc::clone(&self.comm));
        }
    }
}

/// Where the ranks of a communicator are in its fabric.
#[derive(Debug)]
pub(crate) struct Members {
    pub(crate) fabric: Rc<Fabric>,
    pub(crate) rank: usize,
    /// The fabric's rank for each of ours.
    pub(crate) in_fabric: Vec<usize>,
    /// Our ranks, in the order of their fabric ranks.
    by_fabric_rank: Vec<usize>,
    /// Our ranks that are on this node, ascending.
    on_node: Vec<usize>,
}

impl Members {
    /// Collective, as the first call on a new communicator.
    fn find(fabric: Rc<Fabric>, comm: &Comm) -> Result<Rc<Self>> {
        // SAFETY: every rank makes this call first on a communicator that only we have.
        let in_fabric = unsafe { comm.all_gather_value(fabric.comm.rank) }?;
        let mut by_fabric_rank: Vec<usize> = (0..comm.size).collect();
        by_fabric_rank.sort_by_key(|&rank| in_fabric[rank]);
        let on_node = (0..comm.size).filter(|&rank| fabric.node_rank(in_fabric[rank]).is_some());
        let on_node = on_node.collect();
        Ok(Rc::new(Self { fabric, rank: comm.rank, in_fabric, by_fabric_rank, on_node }))
    }

    /// Our rank for a member's rank in the fabric.
    pub(crate) fn rank_of(&self, fabric_rank: usize) -> usize {
        let ranks = &self.by_fabric_rank;
        ranks[ranks.partition_point(|&rank| self.in_fabric[rank] < fabric_rank)]
    }
}

impl Communicator {
    /// Wraps a new communicator whose ranks `fabric` reaches. Collective over it.
    pub(crate) fn on_fabric(fabric: Rc<Fabric>, comm: Comm, site: Site) -> Result<Self> {
        Self::with_members(Members::find(fabric, &comm)?, comm, site)
    }

    fn with_members(members: Rc<Members>, comm: Comm, site: Site) -> Result<Self> {
        let agreement = RefCell::new(Agreement::connect(&members, site)?);
        Ok(Self(Rc::new(Inner { comm: Rc::new(comm), members, agreement })))
    }

    /// This process's number, from 0 to `size() - 1`.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.comm.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.comm.size
    }

    /// This process's number among the communicator's ranks on its node.
    pub fn node_rank(&self) -> usize {
        self.0.members.on_node.partition_point(|&rank| rank < self.rank())
    }

    /// The number of the communicator's ranks on this node.
    pub fn node_size(&self) -> usize {
        self.0.members.on_node.len()
    }

    /// A new communicator of this one's ranks on this node. Collective.
    ///
    /// # Errors
    /// As for [`duplicate`](Self::duplicate).
    #[track_caller]
    pub fn node(&self) -> Result<Self> {
        let node = self.divide(Site::here("node"), Some(self.0.members.on_node[0]), 0)?;
        Ok(node.expect("a rank with a color gets a communicator"))
    }

    /// A new communicator of the same ranks, whose messages never meet this one's. Collective.
    ///
    /// # Errors
    /// [`ErrorKind::Mpi`] if MPI can hold no more communicators. MPICH stops at about 2,000.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        let site = Site::here("duplicate");
        let comm = self.create(&Call::new(site), Ok(()), Comm::duplicate)?;
        Self::with_members(Rc::clone(&self.0.members), comm, site)
    }

    /// A new communicator for each `color`, its ranks ordered by `key` and then by their rank here.
    /// A rank that passes `None` joins none. Collective.
    ///
    /// # Errors
    /// [`ErrorKind::Limit`] for a color or key of 2³¹ or more; else as for
    /// [`duplicate`](Self::duplicate).
    #[track_caller]
    pub fn split(&self, color: Option<usize>, key: usize) -> Result<Option<Self>> {
        self.divide(Site::here("split"), color, key)
    }

    fn divide(&self, site: Site, color: Option<usize>, key: usize) -> Result<Option<Self>> {
        let largest = key.max(color.unwrap_or(0));
        let checked = i32::try_from(largest).map(drop).map_err(|_| {
            let message = format!("a color or key is {largest}, and the most is {}", i32::MAX);
            error(ErrorKind::Limit, message)
        });
        let comm = self.create(&Call::new(site), checked, |comm| comm.split(color, key))?;
        comm.map(|comm| Self::on_fabric(Rc::clone(&self.0.members.fabric), comm, site)).transpose()
    }

    /// Calls one of MPI's blocking constructors once all ranks are here, and shares its verdict.
    pub(crate) fn create<R>(
        &self,
        call: &Call<'_>,
        checked: Result<()>,
        create: impl FnOnce(&Comm) -> Result<R>,
    ) -> Result<R> {
        agree(self, call, checked)?;
        self.create_agreed(call, create)
    }

    fn create_agreed<R>(
        &self,
        call: &Call<'_>,
        create: impl FnOnce(&Comm) -> Result<R>,
    ) -> Result<R> {
        runtime::or_abort(runtime::current().map_or(Ok(()), Runtime::free_retired));
        agree(self, call, create(self.sys()))
    }

    /// Ends every process of the job at once, with this exit status. Not collective.
    ///
    /// Returning an error from [`run`](crate::run()) does the same, and says why.
    pub fn abort(&self, status: u8) -> ! {
        runtime::end_job(status)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn sys(&self) -> &Comm {
        &self.0.comm
    }

    pub(crate) fn members(&self) -> &Members {
        &self.0.members
    }

    #[inline]
    pub(crate) fn agreement(&self) -> &RefCell<Agreement> {
        &self.0.agreement
    }
}

/// Refuses a rank that `comm` does not have.
#[doc(hidden)]
#[inline]
pub fn check_rank(comm: &Communicator, rank: usize) -> Result<()> {
    if rank < comm.size() {
        return Ok(());
    }
    let message = format!("there is no rank {rank} in a communicator of size {}", comm.size());
    Err(error(ErrorKind::InvalidArgument, message))
}

/// The same ranks as an MPI Cartesian communicator. Collective, after the ranks have agreed on
/// `dims`, whose product is the size, and on `periodic`.
#[doc(hidden)]
pub fn cartesian(
    comm: &Communicator,
    site: Site,
    dims: &[usize],
    periodic: &[bool],
) -> Result<Communicator> {
    let grid = comm.create_agreed(&Call::new(site), |comm| comm.cartesian(dims, periodic))?;
    Communicator::with_members(Rc::clone(&comm.0.members), grid, site)
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}
