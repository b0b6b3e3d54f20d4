//! The reusable all-reduce.
//!
//! Every run opens with a sweep that compares the counts. A short vector travels in that sweep; a
//! long one follows it, by recursive halving.

mod halving;
mod stream;

use std::fmt;

use bytemuck::Zeroable;
use comm_core::internal::{
    self, Call, Site, Sweep, Waiter, abort_on_panic, agree, error, schedule,
};
use comm_core::{Communicator, Element, ErrorKind, Result};

use crate::carried::Reducing;
use crate::op::{Combine, Op};
use halving::Move;
use stream::Stream;

/// The longest vector that travels whole, in the opening sweep.
const SHORT_BYTES: usize = 8 << 10;

/// The order in which an [`AllReduce`] combines the ranks. Either way all ranks get the same bits,
/// and the lower rank is the left operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Whatever grouping takes the fewest rounds. It may change between releases.
    Fastest,
    /// Ranks (0, 1), (2, 3) and so on, an unpaired last one carried up, and again. For a given
    /// number of ranks the bits are the same on every run, MPI, node layout and release. It costs
    /// the same as `Fastest` on a power of two of ranks, and up to twice the rounds otherwise.
    Tree,
}

/// An element-wise all-reduce that is planned once and run many times, in a buffer of its own.
///
/// A run allocates nothing, takes O(log P) rounds, and moves O(count) data per rank if the vector
/// is long. Ranks on one node use shared memory.
///
/// ```
/// use comm_collectives::{AllReduce, Order, op::Sum};
///
/// comm_collectives::run(|world| {
///     let mut plan = AllReduce::new(world, 100, Sum, Order::Tree)?;
///     plan.buffer_mut()?[..2].copy_from_slice(&[0.5, 1.0]);
///
///     let pending = plan.start(2)?;
///     // Compute something else here.
///     assert_eq!(pending.finish()?[1], world.size() as f64);
///     Ok(())
/// })
/// # ;
/// ```
pub struct AllReduce<T> {
    comm: Communicator,
    op: Box<dyn Combine<T>>,
    buffer: Vec<T>,
    /// A short run's input, to undo it with; or a long run's second operand.
    scratch: Vec<T>,
    sweep: Sweep,
    stream: Option<Stream>,
    /// The count of the run under way, and where it was started.
    running: Option<(usize, Site)>,
}

impl<T: Element + Zeroable> AllReduce<T> {
    /// Plans for up to `capacity` elements, which start as zeros. Collective.
    ///
    /// # Errors
    /// [`ErrorKind::Disagreement`] if ranks differ in the element or in any argument, and
    /// [`ErrorKind::Limit`] if one has no memory for the buffer.
    #[track_caller]
    pub fn new(
        comm: &Communicator,
        capacity: usize,
        op: impl Op<T> + 'static,
        order: Order,
    ) -> Result<Self> {
        let (site, rank, size) = (Site::here("AllReduce::new"), comm.rank(), comm.size());
        let (name, steps, moves) = match order {
            Order::Fastest => {
                ("fastest", schedule::fewest_rounds(rank, size), halving::fastest(rank, size))
            }
            Order::Tree => {
                ("tree", schedule::tree_order(rank, size), halving::tree_order(rank, size))
            }
        };
        let call = Call::new(site).element::<T>().number("capacity", capacity);
        let call = call.text("op", op.name()).text("order", name);

        let short = capacity.min(Self::SHORT);
        let joins = moves.iter().any(|step| matches!(step, Move::Join(_)));
        let buffers = op
            .check()
            .and_then(|()| Ok((zeros(capacity)?, zeros(if joins { capacity } else { short })?)));
        let (buffer, scratch) = agree(comm, &call, buffers)?;
        let sweep = Sweep::connect(comm, site, steps, |_| short * size_of::<T>())?;
        let stream =
            (capacity > short).then(|| Stream::connect::<T>(comm, site, moves)).transpose()?;
        Ok(Self {
            comm: comm.clone(),
            op: Box::new(op),
            buffer,
            scratch,
            sweep,
            stream,
            running: None,
        })
    }
}

fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| internal::no_memory(len, size_of::<T>()))
}

impl<T: Element> AllReduce<T> {
    const SHORT: usize = SHORT_BYTES / size_of::<T>();

    /// The most elements that a run can reduce.
    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// The whole buffer. It starts with the last run's result, unless that run was abandoned.
    pub fn buffer(&self) -> &[T] {
        &self.buffer
    }

    /// The whole buffer, to write the next input into.
    ///
    /// # Errors
    /// Only those of an abandoned run, which this call finishes first.
    #[inline]
    pub fn buffer_mut(&mut self) -> Result<&mut [T]> {
        self.settle()?;
        Ok(&mut self.buffer)
    }

    /// Copies `values` to the start of the buffer, and returns how many they were.
    ///
    /// # Errors
    /// [`ErrorKind::Length`], on this rank alone, if they are more than the capacity. Else as for
    /// [`buffer_mut`](Self::buffer_mut).
    pub fn load(&mut self, values: impl IntoIterator<Item = T>) -> Result<usize> {
        let mut values = values.into_iter().fuse();
        let count =
            self.buffer_mut()?.iter_mut().zip(&mut values).map(|(to, from)| *to = from).count();
        match values.next() {
            None => Ok(count),
            Some(_) => Err(error(
                ErrorKind::Length,
                format!("there are more values than the capacity of {count}"),
            )),
        }
    }

    /// Reduces the first `count` elements of the buffer, and returns them. Collective.
    ///
    /// # Errors
    /// [`ErrorKind::Disagreement`] if the ranks' counts differ, and [`ErrorKind::Length`] if the
    /// count is over the capacity. The buffer is then unchanged, and the plan still works.
    #[track_caller]
    #[inline]
    pub fn run(&mut self, count: usize) -> Result<&[T]> {
        self.begin(count)?;
        Pending(self).finish()
    }

    /// Starts a [`run`](Self::run) without waiting for the other ranks.
    ///
    /// # Errors
    /// As for [`buffer_mut`](Self::buffer_mut). A wrong count is reported by `finish`.
    #[track_caller]
    pub fn start(&mut self, count: usize) -> Result<Pending<'_, T>> {
        self.begin(count)?;
        let mut pending = Pending(self);
        pending.poll()?;
        Ok(pending)
    }

    #[inline(always)]
    fn call(count: usize, site: Site) -> Call<'static> {
        Call::new(site).number("count", count)
    }

    /// How many elements travel in the sweep.
    #[inline]
    fn carried(&self, count: usize) -> usize {
        if count <= Self::SHORT.min(self.capacity()) { count } else { 0 }
    }

    /// With two ranks, a wrong count is seen before anything is combined.
    #[inline]
    fn to_undo(&self, count: usize) -> usize {
        if self.comm.size() > 2 { self.carried(count) } else { 0 }
    }

    #[track_caller]
    #[inline]
    fn begin(&mut self, count: usize) -> Result<()> {
        self.settle()?;
        let (site, undo) = (Site::here("AllReduce::run"), self.to_undo(count));
        self.scratch[..undo].copy_from_slice(&self.buffer[..undo]);
        self.sweep.begin(&Self::call(count, site), count <= self.capacity());
        self.stream.iter_mut().for_each(Stream::rewind);
        self.running = Some((count, site));
        Ok(())
    }

    /// Finishes the run under way, if there is one, and returns its count.
    #[inline]
    fn settle(&mut self) -> Result<usize> {
        let Some((count, site)) = self.running else { return Ok(0) };
        let carried = self.carried(count);
        let mut short = Reducing { values: &mut self.buffer[..carried], op: &*self.op };
        if !abort_on_panic(|| self.sweep.finish(site, &mut short))? {
            return self.refuse(count, site);
        }
        if carried < count {
            let mut waiter = Waiter::new(site);
            while let Some((peer, moved)) = self.advance_stream(count)? {
                if moved {
                    waiter = Waiter::new(site);
                }
                waiter.pause(Some(peer));
            }
        }
        self.running = None;
        Ok(count)
    }

    #[cold]
    fn refuse(&mut self, count: usize, site: Site) -> Result<usize> {
        self.running = None;
        let (undo, capacity) = (self.to_undo(count), self.capacity());
        self.buffer[..undo].copy_from_slice(&self.scratch[..undo]);
        let message = format!("the count is {count}, but the capacity is {capacity}");
        let checked =
            if count <= capacity { Ok(count) } else { Err(error(ErrorKind::Length, message)) };
        agree(&self.comm, &Self::call(count, site), checked)
    }

    fn advance_stream(&mut self, count: usize) -> Result<Option<(usize, bool)>> {
        let stream = self.stream.as_mut().expect("a plan with a long capacity has a stream");
        abort_on_panic(|| stream.advance(&mut self.buffer[..count], &mut self.scratch, &*self.op))
    }
}

/// A run of an [`AllReduce`] that has been started.
///
/// It advances only in `poll` and `finish`. If it is dropped or forgotten, the plan finishes it the
/// next time that it is changed or run.
#[derive(Debug)]
#[must_use = "the other ranks wait until this run is finished"]
pub struct Pending<'a, T>(&'a mut AllReduce<T>);

impl<'a, T: Element> Pending<'a, T> {
    /// Advances the run without waiting. True once all of its messages have been exchanged.
    ///
    /// # Errors
    /// [`ErrorKind::PeerLeft`] if a rank has dropped the plan.
    pub fn poll(&mut self) -> Result<bool> {
        let plan = &mut *self.0;
        let Some((count, site)) = plan.running else { return Ok(true) };
        internal::progress();
        let carried = plan.carried(count);
        let mut short = Reducing { values: &mut plan.buffer[..carried], op: &*plan.op };
        if !abort_on_panic(|| plan.sweep.poll(&mut short))? {
            return Ok(false);
        }
        let agreed = plan.sweep.finish(site, &mut short)?;
        Ok(!agreed || carried == count || plan.advance_stream(count)?.is_none())
    }

    /// Waits for the result. Collective: all ranks finish their runs in the same order.
    ///
    /// # Errors
    /// As for [`AllReduce::run`].
    #[inline]
    pub fn finish(self) -> Result<&'a [T]> {
        let count = self.0.settle()?;
        Ok(&self.0.buffer[..count])
    }
}

impl<T> fmt::Debug for AllReduce<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AllReduce({} of up to {} elements)", self.op.name(), self.buffer.len())
    }
}
