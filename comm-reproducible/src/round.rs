//! One round of messages, from its start to a verdict that all ranks share.

use comm_core::internal::schedule::Step;
use comm_core::internal::{Call, Partial, Site, Sweep, agree, error};
use comm_core::{Communicator, ErrorKind, Result};

/// How many reductions a batch may hold, unless the plan is built with another capacity.
pub(crate) const DEFAULT_CAPACITY: usize = 4;
const MAX_CAPACITY: usize = 1 << 20;

pub(crate) fn check_capacity(capacity: usize) -> Result<()> {
    let kind = match capacity {
        1..=MAX_CAPACITY => return Ok(()),
        0 => ErrorKind::InvalidArgument,
        _ => ErrorKind::Limit,
    };
    Err(error(kind, format!("a capacity of {capacity} reductions is not in 1..={MAX_CAPACITY}")))
}

#[derive(Debug)]
pub struct Round {
    pub(crate) comm: Communicator,
    /// The most reductions in a batch.
    pub(crate) capacity: usize,
    sweep: Sweep,
    /// The call in flight and this rank's verdict on its arguments. They outlive the user's guard.
    started: Option<(Call<'static>, Result<()>)>,
}

impl Round {
    pub(crate) fn connect(
        comm: &Communicator,
        site: Site,
        capacity: usize,
        steps: Vec<Step>,
        bytes: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let sweep = Sweep::connect(comm, site, steps, bytes)?;
        Ok(Self { comm: comm.clone(), capacity, sweep, started: None })
    }

    #[inline]
    pub(crate) fn begin(&mut self, call: Call<'static>, local: Result<()>) {
        self.sweep.begin(&call, local.is_ok());
        self.started = Some((call, local));
    }

    #[inline]
    pub(crate) fn poll(&mut self, partial: &mut impl Partial) -> Result<bool> {
        self.sweep.poll(partial)
    }

    #[inline]
    pub(crate) fn finish(&mut self, site: Site, partial: &mut impl Partial) -> Result<()> {
        self.complete(site, partial)?
    }

    /// Completes a round whose guard was dropped or forgotten. Nobody wants its verdict.
    #[inline]
    pub(crate) fn settle(&mut self, site: Site, partial: &mut impl Partial) -> Result<()> {
        if self.started.is_none() {
            return Ok(());
        }
        self.complete(site, partial).map(drop)
    }

    /// The outer error is the transport's, and the inner one the verdict.
    fn complete(&mut self, site: Site, partial: &mut impl Partial) -> Result<Result<()>> {
        let agreed = self.sweep.finish(site, partial)?;
        Ok(match self.started.take() {
            Some((call, local)) if !agreed => agree(&self.comm, &call, local),
            _ => Ok(()),
        })
    }
}
