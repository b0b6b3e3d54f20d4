//! The error type.
#![allow(missing_docs)]

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    InvalidArgument,
    Limit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error(pub ErrorKind, pub String);

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn error(kind: ErrorKind, message: String) -> Error {
    Error(kind, message)
}
