//! The one bound of a solver that is generic over its precision.

use std::fmt::{Debug, Display, LowerExp};
use std::iter;

use bytemuck::Pod;
use comm_collectives::op::{Max, Min, Product, Sum, Supports};
use num_traits::NumAssign;

use crate::Float;

/// `f32` and `f64`, with all that a solver does to them: arithmetic, printing, exchanges, plain and
/// reproducible reductions. This trait is sealed.
///
/// Their mathematical functions are those of `num_traits::Float`, where a constant is `T::from(0.5)`.
///
/// ```
/// use comm_collectives::{Collectives, Communicator, Result, op::Max};
/// use comm_reproducible::Real;
///
/// fn normalise<T: Real>(world: &Communicator, x: &mut [T]) -> Result<()> {
///     let largest = world.all_reduce(&x.iter().fold(T::zero(), |m, x| m.max(x.abs())), Max)?;
///     println!("dividing by {largest:e}");
///     x.iter_mut().for_each(|x| *x /= largest);
///     Ok(())
/// }
/// # fn main() -> std::process::ExitCode { comm_collectives::run(|world| {
/// # normalise(world, &mut [1.0_f32])?; Ok(normalise(world, &mut [1.0_f64])?) }) }
/// ```
pub trait Real:
    Float
    + NumAssign
    + iter::Sum
    + Pod
    + Default
    + Debug
    + Display
    + LowerExp
    + Supports<Sum>
    + Supports<Product>
    + Supports<Min>
    + Supports<Max>
{
}

impl Real for f32 {}
impl Real for f64 {}
