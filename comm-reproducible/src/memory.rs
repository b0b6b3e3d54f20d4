//! Vectors that report exhausted memory as an error, for building plans.

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| {
        let (count, size) = (values.len().saturating_add(more), size_of::<T>());
        error(ErrorKind::Limit, format!("no memory for {count} entries of {size} bytes"))
    })
}

pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, capacity)?;
    Ok(values)
}

#[inline]
pub(crate) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    reserve(values, 1)?;
    values.push(value);
    Ok(())
}

pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut values = with_capacity(items.size_hint().0)?;
    items.try_for_each(|item| push(&mut values, item))?;
    Ok(values)
}
