//! NumPy's description of an element: building, comparing and naming one, and its byte order.

use std::fmt;
use std::ops::Range;

use npyz::{DType, Endianness, Field, TypeChar};

/// A NumPy type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dtype(pub(crate) DType);

impl Dtype {
    /// `kind` is NumPy's letter. The byte order is this machine's.
    pub(crate) fn plain(kind: char, size: usize) -> Self {
        let order = if size == 1 || kind == 'V' { "|" } else { Endianness::of_machine().to_str() };
        Self(DType::Plain(format!("{order}{kind}{size}").parse().expect("a type that NumPy has")))
    }

    pub(crate) fn repeated(self, count: usize) -> Self {
        Self(DType::Array(count as u64, Box::new(self.0)))
    }

    /// A struct without padding, from each field's offset, name and type.
    pub fn record(mut fields: Vec<(usize, &str, Self)>) -> Self {
        fields.sort_by_key(|&(offset, name, _)| (offset, name));
        let field = |(_, name, dtype): (_, &str, Self)| Field {
            name: name.trim_start_matches("r#").to_owned(),
            dtype: dtype.0,
        };
        Self(DType::Record(fields.into_iter().map(field).collect()))
    }

    /// The axes that an element adds to an array's, and the *item* that is left.
    pub(crate) fn unwrapped(self) -> (Vec<usize>, Self) {
        let (mut axes, mut item) = (Vec::new(), self.0);
        while let DType::Array(count, inner) = item {
            axes.push(count as usize);
            item = *inner;
        }
        (axes, Self(item))
    }

    /// In bytes, or `usize::MAX` if there is no telling.
    pub(crate) fn size(&self) -> usize {
        self.0.num_bytes().unwrap_or(usize::MAX)
    }

    /// Whether the two are the same but for their byte order.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        // In a description, these two characters mean nothing else. A field's name is an identifier.
        let [ours, theirs] = [self, other].map(|it| it.0.descr().replace("'>", "'<"));
        ours == theirs
    }

    /// The numbers within an item whose bytes are in the other order than this machine's.
    pub(crate) fn foreign_numbers(&self) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        list_foreign(&self.0, &mut 0, &mut found);
        found
    }
}

fn list_foreign(dtype: &DType, offset: &mut usize, found: &mut Vec<Range<usize>>) {
    match dtype {
        DType::Plain(plain) => {
            let (start, size) = (*offset, plain.size_field() as usize);
            *offset += size;
            if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&plain.endianness()) {
                let parts = if plain.type_char() == TypeChar::Complex { 2 } else { 1 };
                let part = |n| start + n * size / parts..start + (n + 1) * size / parts;
                found.extend(
                    (0..parts).map(part).filter(|_| plain.type_char() != TypeChar::RawData),
                );
            }
        }
        DType::Array(count, inner) => (0..*count).for_each(|_| list_foreign(inner, offset, found)),
        DType::Record(fields) => {
            fields.iter().for_each(|it| list_foreign(&it.dtype, offset, found))
        }
    }
}

/// NumPy's name for a number, and else the description that a header has.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DType::Plain(plain) = &self.0 else {
            return f.write_str(&self.0.descr().replace(", ]", "]"));
        };
        let family = match plain.type_char() {
            TypeChar::Bool => return f.write_str("bool"),
            TypeChar::Int => "int",
            TypeChar::Uint => "uint",
            TypeChar::Float => "float",
            TypeChar::Complex => "complex",
            _ => return plain.fmt(f),
        };
        write!(f, "{family}{}", 8 * plain.size_field())
    }
}
