//! One round of messages for a batch, from its start to a verdict that all ranks share.

use std::cell::RefMut;

use comm_core::internal::agreement::Call;
use comm_core::internal::error;
use comm_core::internal::plan::schedule::Step;
use comm_core::internal::plan::{CheckedAllReduce, Lifecycle, Partial, Status};
use comm_core::internal::progress::Site;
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

/// The call that added a reduction to a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Sum,
    Dot,
    Total,
    Reduce,
}

/// The reductions of a batch, which ranks must add alike.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) count: usize,
    pub(crate) digest: usize,
    first: [Option<Kind>; 8],
}

impl Contents {
    #[inline]
    pub(crate) fn push(&mut self, kind: Kind) {
        if let Some(shown) = self.first.get_mut(self.count) {
            *shown = Some(kind);
        }
        self.count += 1;
        self.digest =
            (self.digest.rotate_left(5) ^ kind as usize).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    #[cold]
    fn describe(&self) -> String {
        let names: Vec<_> = self.first.iter().flatten().map(|kind| format!("{kind:?}")).collect();
        let more = if self.count > names.len() { " ..." } else { "" };
        format!("[{}{more}]", names.join(" ").to_lowercase())
    }
}

/// The values of a round, which a plan keeps.
pub trait Values: 'static {
    /// The values with their operation, as far as the plan has been able to keep it.
    fn detached(&mut self) -> impl Partial;
}

/// What a round in flight needs. It outlives the user's guard.
pub(crate) struct Flight<V> {
    values: V,
    all_reduce: CheckedAllReduce,
    call: Call<'static>,
    contents: Option<Contents>,
}

impl<V> Flight<V> {
    /// Goes as far as it can without waiting.
    #[inline]
    pub(crate) fn advance<'a, P: Partial>(
        &'a mut self,
        partial: impl FnOnce(&'a mut V) -> P,
    ) -> Result<Status> {
        let (call, contents, text) = (&self.call, &self.contents, &mut None::<String>);
        let describe = move || {
            let Some(contents) = contents else { return *call };
            call.showing("calls", { text }.insert(contents.describe()))
        };
        self.all_reduce.advance(describe, &mut partial(&mut self.values))
    }
}

impl<V: Values> Flight<V> {
    #[inline]
    pub(crate) fn advance_detached(&mut self) -> Result<Status> {
        self.advance(V::detached)
    }
}

#[derive(Debug)]
pub struct Round<V> {
    pub(crate) comm: Communicator,
    /// The most reductions in a batch.
    pub(crate) capacity: usize,
    pub(crate) flight: Lifecycle<Flight<V>>,
}

impl<V: Values> Round<V> {
    /// Collective, after an agreement. `bytes` gives the longest message of a step.
    pub(crate) fn connect(
        comm: &Communicator,
        site: Site,
        capacity: usize,
        steps: Vec<Step>,
        values: V,
        bytes: impl Fn(&V, usize) -> usize,
    ) -> Result<Self> {
        let all_reduce = CheckedAllReduce::connect(comm, site, steps, |step| bytes(&values, step))?;
        let flight = Flight { values, all_reduce, call: Call::new(site), contents: None };
        Ok(Self { comm: comm.clone(), capacity, flight: Lifecycle::new(flight) })
    }

    /// The values, between two rounds.
    #[inline]
    pub(crate) fn values(&self) -> RefMut<'_, V> {
        RefMut::map(self.flight.work_mut(), |flight| &mut flight.values)
    }

    /// `call` must cover the digest of the contents. `local` is this rank's verdict on its arguments.
    #[inline]
    pub(crate) fn begin(&self, call: Call<'static>, contents: Option<Contents>, local: Result<()>) {
        let mut flight = self.flight.begin();
        flight.all_reduce.begin(&call, local.err());
        (flight.call, flight.contents) = (call, contents);
    }

    /// Completes a round whose guard was dropped or forgotten. Nobody wants its verdict.
    #[inline]
    pub(crate) fn settle(&self, site: Site) -> Result<()> {
        self.flight.finish(site, Flight::advance_detached)
    }

    /// A whole round of the values, after the one before has been settled.
    pub(crate) fn complete(&self, call: Call<'static>, local: Result<()>) -> Result<()> {
        self.begin(call, None, local);
        self.settle(call.site())?;
        self.outcome()
    }

    /// A whole round that reduces `partial`, and not the values.
    pub(crate) fn carry(
        &self,
        call: Call<'static>,
        local: Result<()>,
        partial: &mut impl Partial,
    ) -> Result<()> {
        self.settle(call.site())?;
        self.begin(call, None, local);
        self.flight.finish(call.site(), |flight| flight.all_reduce.advance(|| call, partial))?;
        self.outcome()
    }

    /// The error that all ranks have from the round that has been finished, if any.
    #[inline]
    pub(crate) fn outcome(&self) -> Result<()> {
        self.flight.work().all_reduce.outcome()
    }
}
