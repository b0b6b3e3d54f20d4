#![doc = include_str!("../README.md")]

#[expect(clippy::missing_errors_doc, reason = "internal")]
mod agreement;
#[expect(clippy::missing_errors_doc, reason = "internal")]
mod channel;
mod communicator;
mod element;
mod error;
mod fabric;
mod interop;
#[expect(clippy::missing_errors_doc, reason = "internal")]
mod landing;
mod library;
mod p2p;
mod run;
mod runtime;
mod settings;
#[expect(clippy::missing_errors_doc, reason = "internal")]
mod sys;
#[cfg(feature = "testing")]
pub mod testing;
mod wait;

pub use communicator::Communicator;
pub use element::{Data, Element};
pub use error::{Error, ErrorKind, Result};
pub use library::{Vendor, library_version, standard_version, vendor, wall_time};
pub use num_complex::Complex;
pub use p2p::{Envelope, Message, Request, Select};
pub use run::run;

/// What the other `comm-*` crates are built from. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::agreement::call::Call;
    pub use crate::agreement::sweep::{Partial, Sweep};
    pub use crate::agreement::{PAYLOAD, agree, agree_carrying, schedule};
    pub use crate::channel::direct::{Direct, Route};
    pub use crate::channel::{Channel, Flow};
    pub use crate::communicator::{cartesian, check_rank};
    pub use crate::element::{elements, no_memory, try_copy, try_vec, try_with_capacity};
    pub use crate::error::error;
    pub use crate::landing::Landing;
    pub use crate::p2p::pairwise::{pairwise_exchange, sparse_exchange};
    pub use crate::runtime::{abort_on_panic, progress};
    pub use crate::sys::datatype::{Strided, chunk_limit, set_chunk_limit};
    pub use crate::sys::{collective, reduction};
    pub use crate::wait::{Site, Waiter};
}
