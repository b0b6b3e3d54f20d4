//! The operations of reductions and scans.
//!
//! | Operation | Elements | Notes |
//! | --- | --- | --- |
//! | [`Sum`], [`Product`] | integers, floats, complex numbers | Integers wrap |
//! | [`Min`], [`Max`] | integers, floats | NaN wins, and `-0.0` is below `0.0` |
//! | [`LogicalAnd`], [`LogicalOr`], [`LogicalXor`] | `bool`, integers | Two integers give 0 or 1 |
//! | [`BitAnd`], [`BitOr`], [`BitXor`] | `bool`, integers | |
//! | [`MinLoc`], [`MaxLoc`] | [`Located`] integers and floats | The lowest index wins a tie |
//! | [`Named`] | any of those | Chosen at run time |
//! | a closure `Fn(T, T) -> T` | any | The lower rank is on the left |
//! | [`Commutative`], [`Slices`] | any | Other forms of a closure |
//!
//! The built-in operations also work on arrays of their elements, item by item. Their results are
//! the same on every MPI, except that one-shot float sums and products have no fixed order. Nor
//! does the grouping of a closure, so it should be associative. A panic in a closure ends the job.
//!
//! An operation that does not suit the element does not compile:
//!
//! ```compile_fail,E0277
//! use comm_collectives::{Collectives, op::BitOr};
//! comm_collectives::run(|world| Ok(drop(world.all_reduce(&1.0_f64, BitOr)?)));
//! ```
//!
//! ```compile_fail,E0277
//! use comm_collectives::{Collectives, Complex, op::Max};
//! comm_collectives::run(|world| Ok(drop(world.all_reduce(&Complex::new(1.0_f64, 0.0), Max)?)));
//! ```
//!
//! ```
//! use comm_collectives::{Collectives, op::BitOr};
//! # fn main() -> std::process::ExitCode {
//! comm_collectives::run(|world| Ok(drop(world.all_reduce(&1_u64, BitOr)?)))
//! # }
//! ```

mod builtin;
mod closure;
mod named;

#[doc(hidden)]
pub use builtin::Supports;
pub use builtin::{
    BitAnd, BitOr, BitXor, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc,
    Product, Sum,
};
pub use closure::{Commutative, Slices};
pub use named::Named;

pub(crate) use sealed::Combine;

/// A way to combine two elements. The [module](self) lists them all.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an operation on `{T}`")]
pub trait Op<T>: Combine<T> {}

impl<T, O: Combine<T>> Op<T> for O {}

mod sealed {
    use comm_core::Result;
    use comm_core::internal::sys::reduction::Native;

    /// `Sync`, since MPI may call it from a thread of its own. That also keeps a closure from
    /// capturing a communicator.
    #[diagnostic::on_unimplemented(message = "`{Self}` is not an operation on `{T}`")]
    pub trait Combine<T>: Sync {
        /// What ranks compare. Operations of one name and element are alike in `native` and
        /// `commutative`.
        fn name(&self) -> &'static str;

        /// Sets each `left` to `left ∘ right`.
        fn append(&self, left: &mut [T], right: &[T]);

        /// Sets each `right` to `left ∘ right`.
        fn prepend(&self, left: &[T], right: &mut [T]);

        fn commutative(&self) -> bool;

        fn native(&self) -> Option<Native> {
            None
        }

        /// Refuses an operation that was chosen at run time and does not suit the element.
        fn check(&self) -> Result<()> {
            Ok(())
        }
    }
}

/// The body of `append` and `prepend` for an operation on single elements.
#[inline(always)]
fn update<T: Copy>(ours: &mut [T], theirs: &[T], combine: impl Fn(T, T) -> T) {
    #[inline(always)]
    fn each<T: Copy>(ours: &mut [T], theirs: &[T], combine: impl Fn(T, T) -> T) {
        for (ours, &theirs) in ours.iter_mut().zip(theirs) {
            *ours = combine(*ours, theirs);
        }
    }

    // With the 16-byte vectors of a default build, combining takes longer than moving the data.
    #[cfg(target_arch = "x86_64")]
    if size_of_val(ours) >= 256 && is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Copy>(ours: &mut [T], theirs: &[T], combine: impl Fn(T, T) -> T) {
            // So that no store straddles two cache lines.
            let head = ours.as_ptr().align_offset(32).min(ours.len()).min(theirs.len());
            let (first, rest) = ours.split_at_mut(head);
            each(first, theirs, &combine);
            each(rest, &theirs[head..], &combine);
        }
        // SAFETY: the processor has the feature.
        return unsafe { wide(ours, theirs, combine) };
    }
    each(ours, theirs, combine);
}
