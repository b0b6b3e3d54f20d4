//! Arrays whose entries go by global index, with no geometry.

pub(crate) mod directory;
pub(crate) mod ghosts;
