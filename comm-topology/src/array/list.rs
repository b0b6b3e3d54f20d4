//! Fields of one element type whose number is known only at run time.

use std::marker::PhantomData;

use comm_collectives::op::Op;
use comm_core::{Element, Result};

use super::cursor::{Cursor, Extents};
use super::fields::{Combiner, Reader, Writer};
use crate::{Array, Field, FieldMut, Fields, FieldsCombine, FieldsMut};

/// Stands for any number of fields of `T` in the type of a plan, as in `Halo<List<f64>, 3>`.
///
/// Such a plan runs on a slice, array or `Vec` of fields: `[Vec<T>; 19]`, `Vec<Array<T, D>>`, or
/// `[&mut [T]; 2]`. A wrong number of them is an error.
#[derive(Clone, Copy, Debug)]
pub struct List<T>(PhantomData<T>);

/// The fields that may stand in a list: all but `[T; N]`. That is an element too, so a `Vec` of them
/// would no longer tell the compiler what its plan is for.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot stand in a list of fields")]
pub trait Listed {}

impl<T, const D: usize> Listed for Array<T, D> {}
impl<T> Listed for Vec<T> {}
impl<T> Listed for Box<[T]> {}
impl<A: ?Sized> Listed for &A {}
impl<A: ?Sized> Listed for &mut A {}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: Element, A: Listed + Field<T>, $($generics)*> Fields<List<T>> for $list {
            fn read(&self, at: &mut Cursor<'_, impl Extents>, reader: &mut impl Reader) -> Result<()> {
                at.next_list(self.len())?;
                self.iter().try_for_each(|field| Fields::<T>::read(field, at, reader))
            }
        }

        impl<T: Element, A: Listed + FieldMut<T>, $($generics)*> FieldsMut<List<T>> for $list {
            fn write(
                &mut self,
                at: &mut Cursor<'_, impl Extents>,
                writer: &mut impl Writer,
            ) -> Result<()> {
                at.next_list(self.len())?;
                self.iter_mut().try_for_each(|field| FieldsMut::<T>::write(field, at, writer))
            }
        }

        impl<T: Element, O: Op<T>, A: Listed + FieldMut<T>, $($generics)*> FieldsCombine<List<T>, O>
            for $list
        {
            fn combine(
                &mut self,
                at: &mut Cursor<'_, impl Extents>,
                op: &O,
                with: &mut impl Combiner,
            ) -> Result<()> {
                at.next_list(self.len())?;
                self.iter_mut().try_for_each(|it| FieldsCombine::<T, O>::combine(it, at, op, with))
            }
        }
    )*};
}
lists!([] [A], [] Vec<A>, [] Box<[A]>, [const N: usize] [A; N]);

impl<T, L: Fields<List<T>> + ?Sized> Fields<List<T>> for &L {
    fn read(&self, at: &mut Cursor<'_, impl Extents>, reader: &mut impl Reader) -> Result<()> {
        L::read(self, at, reader)
    }
}

impl<T, L: Fields<List<T>> + ?Sized> Fields<List<T>> for &mut L {
    fn read(&self, at: &mut Cursor<'_, impl Extents>, reader: &mut impl Reader) -> Result<()> {
        L::read(self, at, reader)
    }
}

impl<T, L: FieldsMut<List<T>> + ?Sized> FieldsMut<List<T>> for &mut L {
    fn write(&mut self, at: &mut Cursor<'_, impl Extents>, writer: &mut impl Writer) -> Result<()> {
        L::write(self, at, writer)
    }
}

impl<T, O, L: FieldsCombine<List<T>, O> + ?Sized> FieldsCombine<List<T>, O> for &mut L {
    fn combine(
        &mut self,
        at: &mut Cursor<'_, impl Extents>,
        op: &O,
        with: &mut impl Combiner,
    ) -> Result<()> {
        L::combine(self, at, op, with)
    }
}
