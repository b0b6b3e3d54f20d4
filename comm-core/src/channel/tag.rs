//! The tags with a fixed use on a network.
//!
//! One serves all communicators where each use follows an agreement round: no rank sends before its
//! receiver has left the previous use. Chunked messages name their communicator themselves.

use crate::progress::courier;

pub(super) const HANG_UP: u32 = courier::TAGS;
pub(super) const PAIRWISE: u32 = HANG_UP + 1;
pub(super) const SPARSE: u32 = PAIRWISE + 1;
pub(super) const SPARSE_BULK: u32 = SPARSE + 1;
pub(super) const OPENING: u32 = SPARSE_BULK + 1;
pub(super) const CHUNK: u32 = OPENING + 1;
pub(super) const FIRST_LINK: u32 = CHUNK + 1;
