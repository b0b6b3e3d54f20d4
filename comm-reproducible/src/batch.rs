//! Several reductions in one round of messages, for either kind of plan.

use std::fmt;

use comm_collectives::op::Sum;
use comm_core::internal::{Call, Partial, Site, check_rank, error};
use comm_core::{Element, ErrorKind, Result};

use crate::round::Round;
use crate::terms::{Rows, Terms, products};
use crate::{Accumulator, ExactSum, Float, Summand, TreeReduce};

/// A plan that reduces values of type `T` with the operation `O`: a [`TreeReduce`] with [`Sum`]
/// or a closure, or an [`ExactSum`] with [`Sum`]. This trait is sealed.
pub trait Reduction<T, O = Sum>: Plan<T, O> {}

impl<T, O, P: Plan<T, O>> Reduction<T, O> for P {}

pub trait Plan<T, O> {
    const NAME: &str;
    const OPERATION: &str;

    fn round(&mut self) -> &mut Round;

    /// Completes any abandoned round, and empties the batch.
    fn reset(&mut self, site: Site) -> Result<()>;

    /// Reduces the local terms into the next place in the batch, for which there is room.
    fn push<Form>(&mut self, op: &O, terms: impl Terms<T, Form>) -> Result<()>;

    fn split<'a>(&'a mut self, op: &'a O) -> (&'a mut Round, impl Partial);

    /// The results of a round that has finished well.
    fn results(&mut self) -> Result<&[T]>;
}

/// Reductions that will share one round of messages.
///
/// Each reduction reads its terms as it is added, without communicating, so they are free again at
/// once. Errors are kept until [`finish`](Self::finish), where every rank gets them. All ranks
/// must add the same number of reductions, at most the plan's capacity.
///
/// ```
/// use comm_reproducible::{ExactSum, map, run};
///
/// run(|world| {
///     let (x, y) = ([1.0, -2.0], [3.0, 4.0]);
///     let mut exact = ExactSum::new(world)?;
///     let pending = exact.batch().dot(&x, &y).sum(map(&x, f64::abs)).start()?;
///     // Other work goes here.
///     assert_eq!(pending.finish()?, [-5.0, 3.0]);
///     Ok(())
/// });
/// ```
#[must_use = "nothing is sent until `start` or `finish`"]
pub struct Batch<'a, T, P, O = Sum> {
    pending: Pending<'a, T, P, O>,
    count: usize,
    /// The outer error is the transport's, and the inner one this rank's verdict on its arguments.
    state: Result<Result<()>>,
}

impl<'a, T: Element, P: Reduction<T, O>, O> Batch<'a, T, P, O> {
    #[inline]
    #[track_caller]
    pub(crate) fn new(plan: &'a mut P, op: O) -> Self {
        let site = Site::here(P::NAME);
        let state = plan.reset(site).map(Ok);
        let pending = Pending { plan, op, site, element: std::marker::PhantomData };
        Self { pending, count: 0, state }
    }

    #[inline]
    fn with(mut self, push: impl FnOnce(&mut P, &O) -> Result<()>) -> Self {
        self.count += 1;
        let Pending { plan, op, .. } = &mut self.pending;
        if let Ok(local @ Ok(())) = &mut self.state
            && self.count <= plan.round().capacity
        {
            *local = push(plan, op);
        }
        self
    }

    /// Closes the batch, and has its results go to `root` alone. Every rank still gets any error.
    pub fn to_root(self, root: usize) -> ToRoot<Self> {
        ToRoot { inner: self, root }
    }

    /// Sends this rank's first message and returns without waiting. Collective.
    ///
    /// # Errors
    ///
    /// Only if communication fails. Mistakes are reported by [`Pending::finish`].
    #[inline]
    pub fn start(self) -> Result<Pending<'a, T, P, O>> {
        let mut pending = self.begin(None)?;
        pending.poll()?;
        Ok(pending)
    }

    /// Gives the results in the order that the reductions were added. Collective.
    ///
    /// # Errors
    ///
    /// As for [`Pending::finish`].
    #[inline]
    pub fn finish(self) -> Result<&'a [T]> {
        self.begin(None)?.finish()
    }

    #[inline]
    fn begin(self, root: Option<usize>) -> Result<Pending<'a, T, P, O>> {
        let Self { pending, count, state } = self;
        let round = pending.plan.round();
        let mut call = Call::new(pending.site)
            .element::<T>()
            .text("operation", P::OPERATION)
            .number("reductions", count);
        if let Some(root) = root {
            call = call.number("root", root);
        }
        round.begin(call, state?.and_then(|()| check(round, count, root)));
        Ok(pending)
    }
}

#[inline]
fn check(round: &Round, count: usize, root: Option<usize>) -> Result<()> {
    let capacity = round.capacity;
    if count > capacity {
        let message = format!(
            "the batch has {count} reductions, but the plan's capacity is {capacity}; \
             build it `with_capacity`"
        );
        return Err(error(ErrorKind::Length, message));
    }
    root.map_or(Ok(()), |root| check_rank(&round.comm, root))
}

impl<T: Summand, P: Reduction<T>> Batch<'_, T, P> {
    /// Adds the sum of `terms` to the batch.
    #[inline]
    pub fn sum<Form>(self, terms: impl Terms<T, Form>) -> Self {
        self.with(|plan, op| plan.push(op, terms))
    }

    /// Adds the sum of the rounded products `x[i] * y[i]` to the batch.
    #[inline]
    pub fn dot<'r, FormX, FormY>(
        self,
        x: impl Rows<'r, T, FormX>,
        y: impl Rows<'r, T, FormY>,
    ) -> Self {
        self.sum(products(x, y))
    }
}

impl<T: Element, O: Fn(T, T) -> T + Sync> Batch<'_, T, TreeReduce<T>, O> {
    /// Adds the reduction of `terms` with the batch's closure.
    #[inline]
    pub fn reduce<Form>(self, terms: impl Terms<T, Form>) -> Self {
        self.with(|plan, op| plan.push(op, terms))
    }
}

impl<T: Float> Batch<'_, T, ExactSum<T>> {
    /// Adds the sum of all that went into each rank's `accumulator` to the batch.
    pub fn total(self, accumulator: &Accumulator<T>) -> Self {
        self.with(|plan, _| {
            plan.push_accumulator(accumulator);
            Ok(())
        })
    }
}

/// A batch in flight.
///
/// If it is dropped or forgotten, the plan's next use first completes the round, and other ranks
/// that finish it wait until then. Sums still come out right for them. A closure is gone by then,
/// so ranks that needed this one to apply it get an error.
#[must_use = "other ranks wait until this one calls `finish`"]
pub struct Pending<'a, T, P, O = Sum> {
    plan: &'a mut P,
    op: O,
    site: Site,
    element: std::marker::PhantomData<T>,
}

impl<'a, T: Element, P: Reduction<T, O>, O> Pending<'a, T, P, O> {
    /// Moves the round along without waiting, and says whether all its messages have arrived.
    ///
    /// # Errors
    ///
    /// Only if communication fails.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        let (round, mut partial) = self.plan.split(&self.op);
        round.poll(&mut partial)
    }

    /// Waits for the results, which are in the order that the reductions were added. Collective.
    ///
    /// There are none when a closure reduces an empty array.
    ///
    /// # Errors
    ///
    /// On every rank alike, if any rank's terms have the wrong length, the batch passes the plan's
    /// capacity, the root does not exist, or ranks differ in the number of reductions, the kind of
    /// operation or the root. The plan still works afterwards.
    #[inline]
    pub fn finish(self) -> Result<&'a [T]> {
        let Self { plan, op, site, .. } = self;
        {
            let (round, mut partial) = plan.split(&op);
            round.finish(site, &mut partial)?;
        }
        plan.results()
    }
}

/// A [`Batch`], or its [`Pending`] round, whose results go to [one rank](Batch::to_root).
#[derive(Debug)]
#[must_use = "other ranks wait until this one calls `finish`"]
pub struct ToRoot<B> {
    inner: B,
    root: usize,
}

#[expect(clippy::missing_errors_doc, reason = "each method refers to one that has them")]
impl<'a, T: Element, P: Reduction<T, O>, O> ToRoot<Batch<'a, T, P, O>> {
    /// As [`Batch::start`].
    pub fn start(self) -> Result<ToRoot<Pending<'a, T, P, O>>> {
        let mut pending = ToRoot { inner: self.inner.begin(Some(self.root))?, root: self.root };
        pending.poll()?;
        Ok(pending)
    }

    /// As [`Batch::finish`], but only the root gets `Some`.
    pub fn finish(self) -> Result<Option<&'a [T]>> {
        self.start()?.finish()
    }
}

#[expect(clippy::missing_errors_doc, reason = "each method refers to one that has them")]
impl<'a, T: Element, P: Reduction<T, O>, O> ToRoot<Pending<'a, T, P, O>> {
    /// As [`Pending::poll`].
    pub fn poll(&mut self) -> Result<bool> {
        self.inner.poll()
    }

    /// As [`Pending::finish`], but only the root gets `Some`.
    pub fn finish(self) -> Result<Option<&'a [T]>> {
        let is_root = self.inner.plan.round().comm.rank() == self.root;
        Ok(Some(self.inner.finish()?).filter(|_| is_root))
    }
}

impl<T, P, O> fmt::Debug for Batch<'_, T, P, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("reductions", &self.count).finish_non_exhaustive()
    }
}

impl<T, P, O> fmt::Debug for Pending<'_, T, P, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
