//! Values that serde encodes, sent as MessagePack.

use std::any::type_name;

use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::error;
use comm_core::internal::progress::Site;
use comm_core::{Communicator, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Ragged, broadcast, gather};

fn call<T>(site: Site, root: Option<usize>) -> Call<'static> {
    let call = Call::new(site).text("type", type_name::<T>());
    root.map_or(call, |root| call.number("root", root))
}

fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>> {
    // Field names make `skip_serializing_if`, `flatten` and untagged enums work.
    rmp_serde::to_vec_named(value).map_err(|cause| {
        error(ErrorKind::InvalidArgument, format!("cannot encode a value: {cause}"))
    })
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|cause| error(ErrorKind::InvalidData, format!("cannot decode a value: {cause}")))
}

pub(crate) fn broadcast<T: Serialize + DeserializeOwned>(
    comm: &Communicator,
    site: Site,
    root: usize,
    value: Option<&T>,
) -> Result<T> {
    let call = call::<T>(site, Some(root));
    let ours = match value {
        _ if comm.rank() != root => Ok(Vec::new()),
        Some(value) => encode(value),
        None => Err(error(ErrorKind::InvalidArgument, "the root has no value to broadcast")),
    };
    let bytes = broadcast::vec(comm, &call, root, ours.as_deref().map_err(Clone::clone))?;
    agree(comm, &call, decode(&bytes))
}

pub(crate) fn gather<T: Serialize + DeserializeOwned>(
    comm: &Communicator,
    site: Site,
    root: Option<usize>,
    value: &T,
) -> Result<Option<Vec<T>>> {
    let (call, ours) = (call::<T>(site, root), encode(value));
    let all = gather::run_ragged(comm, &call, root, ours.as_deref().map_err(Clone::clone), None)?;
    let values = all
        .map(|(bytes, counts)| Ragged::from_counts(bytes, &counts)?.iter().map(decode).collect());
    agree(comm, &call, values.transpose())
}
