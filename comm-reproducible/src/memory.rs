//! Vectors that grow, and report exhausted memory as an error, for building plans.

use comm_core::Result;
use comm_core::internal::{no_memory, try_with_capacity};

#[inline]
pub(crate) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    values.try_reserve(1).map_err(|_| no_memory(values.len() + 1, size_of::<T>()))?;
    values.push(value);
    Ok(())
}

pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut values = try_with_capacity(items.size_hint().0)?;
    items.try_for_each(|item| push(&mut values, item))?;
    Ok(values)
}
