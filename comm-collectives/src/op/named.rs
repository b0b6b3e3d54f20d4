//! A built-in operation chosen by its name at run time.

use std::any::type_name;
use std::fmt;
use std::str::FromStr;

use comm_core::internal::error;
use comm_core::internal::sys::reduction::Native;
use comm_core::{Complex, Error, ErrorKind, Result};

use super::Combine;
use super::builtin::*;

const NAMES: [&str; 12] =
    ["sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "minloc", "maxloc"];

/// A built-in operation parsed from its name: `sum`, `prod`, `min`, `max`, `land`, `lor`, `lxor`,
/// `band`, `bor`, `bxor`, `minloc` or `maxloc`, in any case.
///
/// If it does not suit the element, the collective returns [`ErrorKind::InvalidArgument`].
///
/// ```
/// use comm_collectives::{Collectives, op::Named};
///
/// # fn main() -> std::process::ExitCode {
/// comm_collectives::run(|world| {
///     let op: Named = "max".parse()?;
///     assert_eq!(world.all_reduce(&world.rank(), op)?, world.size() - 1);
///     Ok(())
/// })
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named(&'static str);

impl FromStr for Named {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(text.trim()));
        name.map(Self).ok_or_else(|| {
            let message =
                format!("there is no operation {text:?}; use one of {}", NAMES.join(", "));
            error(ErrorKind::InvalidArgument, message)
        })
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// An element with built-in operations.
#[allow(unreachable_pub, reason = "it bounds a public impl, but is not to be named")]
pub trait Catalog: Sized + 'static {
    const OPERATIONS: &[&dyn Combine<Self>];
}

macro_rules! catalog {
    ($($type:ty),* => $operations:tt) => {$(
        impl Catalog for $type {
            const OPERATIONS: &[&dyn Combine<Self>] = &$operations;
        }
        impl<const N: usize> Catalog for [$type; N] {
            const OPERATIONS: &[&dyn Combine<Self>] = &$operations;
        }
    )*};
}

macro_rules! ordered {
    ($($type:ty),* => $operations:tt) => {
        catalog!($($type),* => $operations);
        catalog!($(Located<$type>),* => [&MinLoc, &MaxLoc]);
    };
}

ordered!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize => [
    &Sum, &Product, &Min, &Max, &LogicalAnd, &LogicalOr, &LogicalXor, &BitAnd, &BitOr, &BitXor
]);
ordered!(f32, f64 => [&Sum, &Product, &Min, &Max]);
catalog!(Complex<f32>, Complex<f64> => [&Sum, &Product]);

impl Catalog for bool {
    const OPERATIONS: &[&dyn Combine<Self>] =
        &[&LogicalAnd, &LogicalOr, &LogicalXor, &BitAnd, &BitOr, &BitXor];
}

impl Named {
    fn find<T: Catalog>(self) -> Option<&'static dyn Combine<T>> {
        T::OPERATIONS.iter().copied().find(|operation| operation.name() == self.0)
    }

    fn get<T: Catalog>(self) -> &'static dyn Combine<T> {
        self.find().expect("an operation is checked before it is used")
    }
}

impl<T: Catalog> Combine<T> for Named {
    fn name(&self) -> &'static str {
        self.0
    }

    fn append(&self, left: &mut [T], right: &[T]) {
        self.get().append(left, right);
    }

    fn prepend(&self, left: &[T], right: &mut [T]) {
        self.get().prepend(left, right);
    }

    fn commutative(&self) -> bool {
        true
    }

    fn native(&self) -> Option<Native> {
        self.get::<T>().native()
    }

    fn check(&self) -> Result<()> {
        self.find::<T>().map(drop).ok_or_else(|| {
            let message = format!("{self} is not an operation on {}", type_name::<T>());
            error(ErrorKind::InvalidArgument, message)
        })
    }
}
