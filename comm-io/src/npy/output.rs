//! Writes a distributed array into a new file.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::Path;

use comm_core::internal::agreement::{Call, agree};
use comm_core::{Communicator, Result};
use crc32fast::Hasher;

use super::{Header, checksum};
use crate::Distribution;
use crate::disk::{Attempt, not_shared};
use crate::staging::{Cuts, Staging};

/// An array on which the ranks have agreed.
pub(crate) struct Output<'a> {
    pub(crate) comm: &'a Communicator,
    pub(crate) call: &'a Call<'a>,
    pub(crate) cells: &'a Distribution,
    pub(crate) header: Header,
    pub(crate) array: &'a [u8],
}

impl Output<'_> {
    /// Fills and syncs the empty file at `path`, which rank 0 has made under a path never used before.
    /// Errors call it `shown`. Returns its checksum, if that is wanted. Collective.
    pub(crate) fn fill(&self, path: &Path, shown: &Path, checked: bool) -> Result<Option<u32>> {
        let Self { comm, call, cells, header, array } = self;
        let (start, len, mut seen) = (header.bytes.len(), header.data_len(), Hasher::new());
        let opened = OpenOptions::new().write(true).open(path).to("write it", shown);
        let begun = if comm.rank() == 0 {
            seen.update(&header.bytes);
            opened.and_then(|file| {
                // No write then extends the file, for which its writers would have to take turns.
                file.set_len(header.file_len()).to("write it", shown)?;
                file.write_all_at(&header.bytes, 0).to("write it", shown).map(|()| file)
            })
        } else {
            opened.map_err(not_shared)
        };
        let file = agree(comm, call, begun)?;

        let share = cells.share(&header.shape, header.item.size(), false);
        let mut staging = Staging::new(comm, call, share, len, Cuts::BlocksAfter(start))?;
        staging.gather(array, &mut |offset, window| {
            if checked {
                seen.update(window);
            }
            file.write_all_at(window, (start + offset) as u64).to("write it", shown)
        })?;
        // A network file system may report a full disk only now, and only to the rank that wrote.
        let has_written = comm.rank() == 0 || !staging.domain().is_empty();
        let synced = if has_written { file.sync_all() } else { Ok(()) };
        drop(file);
        agree(comm, call, synced.to("write it", shown))?;
        checked.then(|| checksum(comm, seen, len - staging.domain().end)).transpose()
    }
}
