//! The `Collectives` trait: the documentation of each call, and a line that forwards it.

use std::fmt::Display;

use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::error;
use comm_core::internal::progress::{Site, Span};
use comm_core::internal::sys::reduction::Pattern;
use comm_core::{Communicator, Data, Element, ErrorKind, Result};
#[cfg(feature = "serde")]
use serde::{Serialize, de::DeserializeOwned};

use crate::op::Op;
use crate::reduce::Reduction;
#[cfg(feature = "serde")]
use crate::serialized;
use crate::{Ragged, all_to_all, broadcast, gather, scatter};

pub(crate) mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        fn comm(&self) -> &comm_core::Communicator;
    }
}

impl sealed::Sealed for Communicator {
    #[inline]
    fn comm(&self) -> &Communicator {
        self
    }
}

impl Collectives for Communicator {}

/// Begins a call to which this rank brings `data`. The span lasts to the end of the statement.
#[track_caller]
#[inline]
fn enter<D: Data + ?Sized>(name: &'static str, data: &D) -> Span {
    Site::here(name).enter(size_of_val(data.items()))
}

#[inline]
pub(crate) fn reduction<O>(
    comm: &Communicator,
    span: Span,
    pattern: Pattern,
    op: O,
) -> Reduction<'_, O> {
    Reduction { comm, span, pattern, op }
}

fn everywhere<R>(result: Option<R>) -> R {
    result.expect("every rank gets a result")
}

/// The collective calls of a [`Communicator`]. Every rank makes the same call, root or not.
///
/// The plain name returns its result, `_into` fills a buffer of exactly the result's length, and
/// `_in_place` overwrites the input. [`Data`] is an element, a slice or a `Vec`. An argument that only
/// the root uses may be empty elsewhere. There is no limit on counts but memory.
///
/// # Errors
/// Every call here returns the same error on every rank, changes no buffer when it does, and leaves
/// the communicator usable.
///
/// | [`ErrorKind`] | When |
/// | --- | --- |
/// | `Disagreement` | Ranks differ in the call, element type, operation, count or root |
/// | `Length` | A buffer has the wrong length, or cannot be shared evenly |
/// | `InvalidArgument` | The root is no rank, or a [`Named`](crate::op::Named) operation does not suit the element |
/// | `Limit` | A rank has no memory for its result |
///
/// Only the ranks concerned get `PeerLeft`, when another has dropped the communicator, and
/// `Finalized`.
#[expect(clippy::missing_errors_doc, reason = "the trait documents them once")]
pub trait Collectives: sealed::Sealed {
    /// Returns once every rank has called it.
    #[track_caller]
    fn barrier(&self) -> Result<()> {
        agree(self.comm(), &Call::new(Site::here("barrier").enter(0).site()), Ok(()))
    }

    /// Returns `local` if every rank has an `Ok`. Otherwise every rank gets the lowest failing rank's
    /// message, as [`ErrorKind::Failed`], so that all can recover or stop together.
    ///
    /// ```
    /// use comm_collectives::{Collectives, run};
    ///
    /// # fn main() -> std::process::ExitCode {
    /// run(|world| {
    ///     let read = (world.rank() == 0).then(|| std::fs::read("no-such-mesh")).transpose();
    ///     assert_eq!(world.all_ok(read).unwrap_err().ranks(), [0]);
    ///     Ok(())
    /// })
    /// # }
    /// ```
    #[track_caller]
    fn all_ok<T>(&self, local: Result<T, impl Display>) -> Result<T> {
        // The alternate form has `anyhow` print the causes too.
        let local = local.map_err(|cause| error(ErrorKind::Failed, format!("{cause:#}")));
        agree(self.comm(), &Call::new(Site::here("all_ok").enter(0).site()), local)
    }

    /// The root's `data`, whose length only the root needs to know.
    #[track_caller]
    fn broadcast<D: Data + ?Sized>(&self, root: usize, data: &D) -> Result<D::Owned> {
        broadcast::returning(self.comm(), enter("broadcast", data).site(), root, data)
    }

    /// Overwrites `data` with the root's, which has the same length.
    #[track_caller]
    fn broadcast_in_place<D: Data + ?Sized>(&self, root: usize, data: &mut D) -> Result<()> {
        broadcast::in_place(
            self.comm(),
            enter("broadcast_in_place", data).site(),
            root,
            data.items_mut(),
        )
    }

    /// Every rank's `data` in rank order on the root, and `None` elsewhere.
    #[track_caller]
    fn gather<D: Data + ?Sized>(&self, root: usize, data: &D) -> Result<Option<Vec<D::Item>>> {
        gather::even(self.comm(), enter("gather", data).site(), Some(root), data.items(), None)
    }

    /// [`gather`](Self::gather) into the root's `output`.
    #[track_caller]
    fn gather_into<D: Data + ?Sized>(
        &self,
        root: usize,
        data: &D,
        output: &mut [D::Item],
    ) -> Result<()> {
        gather::even(
            self.comm(),
            enter("gather_into", data).site(),
            Some(root),
            data.items(),
            Some(output),
        )
        .map(drop)
    }

    /// [`gather`](Self::gather) for lengths that differ between ranks.
    #[track_caller]
    fn gather_ragged<T: Element>(&self, root: usize, data: &[T]) -> Result<Option<Ragged<T>>> {
        gather::ragged(self.comm(), enter("gather_ragged", data).site(), Some(root), data)
    }

    /// [`gather_ragged`](Self::gather_ragged) into the root's `output`, back to back.
    #[track_caller]
    fn gather_ragged_into<T: Element>(
        &self,
        root: usize,
        data: &[T],
        output: &mut [T],
    ) -> Result<()> {
        gather::ragged_into(
            self.comm(),
            enter("gather_ragged_into", data).site(),
            Some(root),
            data,
            output,
        )
    }

    /// Every rank's `data`, in rank order.
    #[track_caller]
    fn all_gather<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Item>> {
        gather::even(self.comm(), enter("all_gather", data).site(), None, data.items(), None)
            .map(everywhere)
    }

    /// [`all_gather`](Self::all_gather) into `output`.
    #[track_caller]
    fn all_gather_into<D: Data + ?Sized>(&self, data: &D, output: &mut [D::Item]) -> Result<()> {
        gather::even(
            self.comm(),
            enter("all_gather_into", data).site(),
            None,
            data.items(),
            Some(output),
        )
        .map(drop)
    }

    /// `data` has an equal block for each rank. Overwrites each with that rank's own.
    #[track_caller]
    fn all_gather_in_place<T: Element>(&self, data: &mut [T]) -> Result<()> {
        gather::in_place(self.comm(), enter("all_gather_in_place", data).site(), data)
    }

    /// [`all_gather`](Self::all_gather) for lengths that differ between ranks.
    #[track_caller]
    fn all_gather_ragged<T: Element>(&self, data: &[T]) -> Result<Ragged<T>> {
        gather::ragged(self.comm(), enter("all_gather_ragged", data).site(), None, data)
            .map(everywhere)
    }

    /// [`all_gather_ragged`](Self::all_gather_ragged) into `output`, back to back.
    #[track_caller]
    fn all_gather_ragged_into<T: Element>(&self, data: &[T], output: &mut [T]) -> Result<()> {
        gather::ragged_into(
            self.comm(),
            enter("all_gather_ragged_into", data).site(),
            None,
            data,
            output,
        )
    }

    /// This rank's equal share of the root's `data`.
    #[track_caller]
    fn scatter<T: Element>(&self, root: usize, data: &[T]) -> Result<Vec<T>> {
        scatter::returning(self.comm(), enter("scatter", data).site(), root, data)
    }

    /// [`scatter`](Self::scatter) into `output`.
    #[track_caller]
    fn scatter_into<D: Data + ?Sized>(
        &self,
        root: usize,
        data: &[D::Item],
        output: &mut D,
    ) -> Result<()> {
        scatter::into(
            self.comm(),
            enter("scatter_into", data).site(),
            root,
            data,
            output.items_mut(),
        )
    }

    /// This rank's block of the root's `data`.
    #[track_caller]
    fn scatter_ragged<T: Element>(&self, root: usize, data: &Ragged<T>) -> Result<Vec<T>> {
        scatter::ragged(self.comm(), enter("scatter_ragged", data.flat()).site(), root, data, None)
    }

    /// [`scatter_ragged`](Self::scatter_ragged) into `output`.
    #[track_caller]
    fn scatter_ragged_into<T: Element>(
        &self,
        root: usize,
        data: &Ragged<T>,
        output: &mut [T],
    ) -> Result<()> {
        scatter::ragged(
            self.comm(),
            enter("scatter_ragged_into", data.flat()).site(),
            root,
            data,
            Some(output),
        )
        .map(drop)
    }

    /// Sends each rank an equal block of `data`, and returns the block from each.
    #[track_caller]
    fn all_to_all<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        all_to_all::even(self.comm(), enter("all_to_all", data).site(), data, None)
    }

    /// [`all_to_all`](Self::all_to_all) into `output`.
    #[track_caller]
    fn all_to_all_into<T: Element>(&self, data: &[T], output: &mut [T]) -> Result<()> {
        all_to_all::even(self.comm(), enter("all_to_all_into", data).site(), data, Some(output))
            .map(drop)
    }

    /// [`all_to_all`](Self::all_to_all) over `data`, through a temporary copy.
    #[track_caller]
    fn all_to_all_in_place<T: Element>(&self, data: &mut [T]) -> Result<()> {
        all_to_all::in_place(self.comm(), enter("all_to_all_in_place", data).site(), data)
    }

    /// Sends each rank its block of `data`, and returns the block from each.
    #[track_caller]
    fn all_to_all_ragged<T: Element>(&self, data: &Ragged<T>) -> Result<Ragged<T>> {
        let (flat, counts) = all_to_all::ragged(
            self.comm(),
            enter("all_to_all_ragged", data.flat()).site(),
            data,
            None,
        )?;
        Ragged::from_counts(flat, &counts)
    }

    /// [`all_to_all_ragged`](Self::all_to_all_ragged) into `output`, back to back.
    #[track_caller]
    fn all_to_all_ragged_into<T: Element>(&self, data: &Ragged<T>, output: &mut [T]) -> Result<()> {
        all_to_all::ragged(
            self.comm(),
            enter("all_to_all_ragged_into", data.flat()).site(),
            data,
            Some(output),
        )
        .map(drop)
    }

    /// [`all_reduce`](Self::all_reduce) with the result on the root, and `None` elsewhere.
    #[track_caller]
    fn reduce<D: Data + ?Sized>(
        &self,
        root: usize,
        data: &D,
        op: impl Op<D::Item>,
    ) -> Result<Option<D::Owned>> {
        reduction(self.comm(), enter("reduce", data), Pattern::Root(root), op).returning(data)
    }

    /// [`reduce`](Self::reduce) into the root's `output`; other ranks keep theirs.
    #[track_caller]
    fn reduce_into<D: Data + ?Sized, B: Data<Item = D::Item> + ?Sized>(
        &self,
        root: usize,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("reduce_into", data), Pattern::Root(root), op)
            .to_output(data.items(), Some(output.items_mut()))
            .map(drop)
    }

    /// [`reduce`](Self::reduce) over the root's `data`; other ranks keep theirs.
    #[track_caller]
    fn reduce_in_place<D: Data + ?Sized>(
        &self,
        root: usize,
        data: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("reduce_in_place", data), Pattern::Root(root), op)
            .in_place(data.items_mut())
    }

    /// Every rank's `data` combined, element by element.
    ///
    /// The order of a float sum is unspecified. For one that is fixed, or for speed in a loop, use
    /// [`AllReduce`](crate::AllReduce).
    #[track_caller]
    fn all_reduce<D: Data + ?Sized>(&self, data: &D, op: impl Op<D::Item>) -> Result<D::Owned> {
        reduction(self.comm(), enter("all_reduce", data), Pattern::All, op)
            .returning(data)
            .map(everywhere)
    }

    /// [`all_reduce`](Self::all_reduce) into `output`.
    #[track_caller]
    fn all_reduce_into<D: Data + ?Sized, B: Data<Item = D::Item> + ?Sized>(
        &self,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("all_reduce_into", data), Pattern::All, op)
            .to_output(data.items(), Some(output.items_mut()))
            .map(drop)
    }

    /// [`all_reduce`](Self::all_reduce) over `data`.
    #[track_caller]
    fn all_reduce_in_place<D: Data + ?Sized>(
        &self,
        data: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("all_reduce_in_place", data), Pattern::All, op)
            .in_place(data.items_mut())
    }

    /// The `data` of the ranks up to and including this one, combined.
    #[track_caller]
    fn scan<D: Data + ?Sized>(&self, data: &D, op: impl Op<D::Item>) -> Result<D::Owned> {
        reduction(self.comm(), enter("scan", data), Pattern::Scan, op)
            .returning(data)
            .map(everywhere)
    }

    /// [`scan`](Self::scan) into `output`.
    #[track_caller]
    fn scan_into<D: Data + ?Sized, B: Data<Item = D::Item> + ?Sized>(
        &self,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("scan_into", data), Pattern::Scan, op)
            .to_output(data.items(), Some(output.items_mut()))
            .map(drop)
    }

    /// [`scan`](Self::scan) over `data`.
    #[track_caller]
    fn scan_in_place<D: Data + ?Sized>(&self, data: &mut D, op: impl Op<D::Item>) -> Result<()> {
        reduction(self.comm(), enter("scan_in_place", data), Pattern::Scan, op)
            .in_place(data.items_mut())
    }

    /// The `data` of the ranks before this one combined, and `None` on rank 0.
    #[track_caller]
    fn exclusive_scan<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Op<D::Item>,
    ) -> Result<Option<D::Owned>> {
        reduction(self.comm(), enter("exclusive_scan", data), Pattern::ExclusiveScan, op)
            .returning(data)
    }

    /// [`exclusive_scan`](Self::exclusive_scan) into `output`; rank 0 keeps what it had.
    #[track_caller]
    fn exclusive_scan_into<D: Data + ?Sized, B: Data<Item = D::Item> + ?Sized>(
        &self,
        data: &D,
        output: &mut B,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("exclusive_scan_into", data), Pattern::ExclusiveScan, op)
            .to_output(data.items(), Some(output.items_mut()))
            .map(drop)
    }

    /// [`exclusive_scan`](Self::exclusive_scan) over `data`; rank 0 keeps what it had.
    #[track_caller]
    fn exclusive_scan_in_place<D: Data + ?Sized>(
        &self,
        data: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("exclusive_scan_in_place", data), Pattern::ExclusiveScan, op)
            .in_place(data.items_mut())
    }

    /// This rank's equal share of what [`all_reduce`](Self::all_reduce) would return.
    #[track_caller]
    fn reduce_scatter<T: Element>(&self, data: &[T], op: impl Op<T>) -> Result<Vec<T>> {
        reduction(self.comm(), enter("reduce_scatter", data), Pattern::Scatter, op)
            .to_output(data, None)
    }

    /// [`reduce_scatter`](Self::reduce_scatter) into `output`.
    #[track_caller]
    fn reduce_scatter_into<D: Data + ?Sized>(
        &self,
        data: &[D::Item],
        output: &mut D,
        op: impl Op<D::Item>,
    ) -> Result<()> {
        reduction(self.comm(), enter("reduce_scatter_into", data), Pattern::Scatter, op)
            .to_output(data, Some(output.items_mut()))
            .map(drop)
    }

    /// The root's `value`, of any type that serde can encode. Other ranks may pass `None`.
    ///
    /// A value that cannot be encoded is `InvalidArgument`, and one that cannot be decoded is
    /// `InvalidData`. Needs the `serde` feature.
    #[cfg(feature = "serde")]
    #[track_caller]
    fn broadcast_serialized<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: Option<&T>,
    ) -> Result<T> {
        serialized::broadcast(
            self.comm(),
            Site::here("broadcast_serialized").enter(0).site(),
            root,
            value,
        )
    }

    /// [`gather`](Self::gather) for the types of [`broadcast_serialized`](Self::broadcast_serialized).
    #[cfg(feature = "serde")]
    #[track_caller]
    fn gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: &T,
    ) -> Result<Option<Vec<T>>> {
        serialized::gather(
            self.comm(),
            Site::here("gather_serialized").enter(0).site(),
            Some(root),
            value,
        )
    }

    /// [`all_gather`](Self::all_gather) for the types of
    /// [`broadcast_serialized`](Self::broadcast_serialized).
    #[cfg(feature = "serde")]
    #[track_caller]
    fn all_gather_serialized<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        serialized::gather(
            self.comm(),
            Site::here("all_gather_serialized").enter(0).site(),
            None,
            value,
        )
        .map(everywhere)
    }
}
