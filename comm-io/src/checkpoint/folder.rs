//! Rank 0's work on a checkpoint's folder during a save: locking, committing and clearing. No MPI.
//!
//! A save writes only into a new subfolder, and one rename of the manifest commits it. Each path is
//! noted in a journal before it is made, so no kill leaves debris without a mark. Whatever the journal
//! names and the manifest does not need is debris, and nothing else is ever deleted.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use comm_core::{Error, ErrorKind, Result};

use super::manifest::{MANIFEST, Manifest, Refusal, is_plain, is_save_folder};
use super::xdmf::{self, XDMF};
use crate::disk::{Attempt, fault, if_present, parent, regular, sync_folder, unique};

const JOURNAL: &str = ".comm-journal";
const MANIFEST_DRAFT: &str = "manifest.partial";
const XDMF_DRAFT: &str = "xdmf.partial";

/// The contents of a small file, if there is one.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if_present(regular(path).and_then(|_| fs::read(path))).to("read it", path)
}

/// A folder in which this process alone is saving. Dropping it clears the debris: the new save if that
/// was not committed, and else the old one.
#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// Locked, where the file system has locks.
    journal: File,
    /// The subfolder of this save.
    name: String,
}

/// What the folder's manifest is.
enum Current {
    Absent,
    Whole(Manifest),
    /// It cannot say which subfolder holds the last save.
    Damaged,
}

/// What has the name of the XDMF file.
enum ViewFile {
    Absent,
    Ours(Vec<u8>),
    Foreign,
}

impl Folder {
    /// Clears earlier debris and makes the new subfolder. Also returns its manifest so far.
    pub(super) fn begin(path: &Path) -> Result<(Self, Manifest)> {
        create(path).to("make the folder", path)?;
        let mut folder = Self { path: path.to_owned(), journal: lock(path)?, name: String::new() };
        let generation = match folder.current()? {
            Current::Whole(manifest) => manifest.generation.saturating_add(1),
            Current::Absent | Current::Damaged => 1,
        };
        folder.sweep()?;
        folder.name = format!("save-{generation}-{}", unique());
        folder.note(&folder.name, [])?;
        fs::create_dir(path.join(&folder.name)).to("save there", path)?;
        let manifest = Manifest { generation, folder: folder.name.clone(), ..Manifest::default() };
        Ok((folder, manifest))
    }

    /// Makes an empty file in the new subfolder.
    pub(super) fn add(&self, name: &str) -> Result<(File, PathBuf)> {
        let path = self.path.join(&self.name).join(name);
        self.note(&self.name, [name])?;
        Ok((File::create_new(&path).to("write it", &path)?, path))
    }

    /// Makes `manifest` the folder's. Its arrays have been synced.
    pub(super) fn commit(self, manifest: &Manifest, xdmf: Option<&str>) -> Result<()> {
        let (path, view) = (&self.path, self.path.join(XDMF));
        if xdmf.is_some() && matches!(self.view(), ViewFile::Foreign) {
            return Err(fault(ErrorKind::Io, &view, "no save made it, so none will replace it"));
        }
        let draft = self.write(MANIFEST_DRAFT, &manifest.encode())?;
        xdmf.map(|text| self.write(XDMF_DRAFT, text)).transpose()?;
        if let Current::Whole(old) = self.current()? {
            let files = old.arrays.values().map(|stored| &*stored.file);
            self.note(&old.folder, files.chain([XDMF_DRAFT]))?;
        }
        // Without locks, another job may have cleared this save away.
        for file in manifest.arrays.values().map(|it| path.join(&self.name).join(&it.file)) {
            regular(&file).to("find it any more", &file)?;
        }
        sync_folder(&path.join(&self.name)).and_then(|()| sync_folder(path)).to("sync it", path)?;

        fs::rename(draft, path.join(MANIFEST)).to("replace it", &path.join(MANIFEST))?;

        let finished = sync_folder(path).and_then(|()| self.update_view(&self.name));
        finished.to("finish the save, though it is in place", path)
    }

    fn view(&self) -> ViewFile {
        let path = self.path.join(XDMF);
        match read(&path) {
            Ok(Some(text)) if xdmf::is_ours(&text) => ViewFile::Ours(text),
            Ok(None) if !path.is_symlink() => ViewFile::Absent,
            _ => ViewFile::Foreign,
        }
    }

    /// Has the XDMF file follow the manifest, which names `folder`. After a kill, the next save does it.
    fn update_view(&self, folder: &str) -> io::Result<()> {
        let (draft, view) = (self.path.join(folder).join(XDMF_DRAFT), self.path.join(XDMF));
        match self.view() {
            ViewFile::Foreign => return Ok(()),
            _ if draft.exists() => fs::rename(draft, view)?,
            ViewFile::Ours(text) if !xdmf::shows(&text, folder) => fs::remove_file(view)?,
            _ => return Ok(()),
        }
        sync_folder(&self.path)
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let (mut file, path) = self.add(name)?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).to("write it", &path)?;
        Ok(path)
    }

    /// Refuses a manifest that is not for this release to replace.
    fn current(&self) -> Result<Current> {
        let path = self.path.join(MANIFEST);
        match read(&path)?.map(|text| Manifest::decode(&text)) {
            None => Ok(Current::Absent),
            Some(Ok(manifest)) => Ok(Current::Whole(manifest)),
            Some(Err(Refusal::Damaged(_))) => Ok(Current::Damaged),
            Some(Err(refusal)) => {
                let cause = format!("{}; no save will replace it", Error::from(refusal));
                Err(fault(ErrorKind::InvalidData, &path, cause))
            }
        }
    }

    /// Marks a subfolder, and some files in it, as a save's.
    fn note<'a>(&self, folder: &str, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        // The line before may have been cut short.
        let mut lines = format!("\n{folder}\n");
        lines.extend(files.into_iter().map(|file| format!("{folder}/{file}\n")));
        self.append(&lines).to("save there", &self.path)
    }

    fn append(&self, lines: &str) -> io::Result<()> {
        (&self.journal).write_all(lines.as_bytes()).and_then(|()| self.journal.sync_data())
    }

    /// Deletes the debris. What cannot be deleted stays in the journal, for the next save to try.
    fn sweep(&self) -> Result<()> {
        let (needed, is_damaged) = match self.current()? {
            Current::Absent => (None, false),
            Current::Whole(manifest) => (Some(manifest.folder), false),
            Current::Damaged => (None, true),
        };
        let (mut journal, mut text) = (&self.journal, Vec::new());
        journal
            .rewind()
            .and_then(|()| journal.read_to_end(&mut text))
            .to("save there", &self.path)?;
        if text.is_empty() {
            return Ok(());
        }
        // The manifest that was just read must last before the files of the one before it go.
        sync_folder(&self.path).to("sync it", &self.path)?;
        if let Some(folder) = &needed {
            self.update_view(folder).to("replace it", &self.path.join(XDMF))?;
        }
        let text = String::from_utf8_lossy(&text);
        let mut lines: Vec<_> = text.lines().collect();
        // A folder's files come before the folder.
        lines.sort_unstable_by(|a, b| b.cmp(a));
        lines.dedup();
        // A damaged manifest may name any subfolder but this save's.
        let is_unsure = |line: &str| is_damaged && line.split('/').next() != Some(&self.name);
        lines.retain(|it| is_unsure(it) || if_present(self.delete(it, needed.as_deref())).is_err());
        // The deletions must last before their marks go.
        sync_folder(&self.path).to("sync it", &self.path)?;
        let left: String = lines.iter().map(|line| format!("{line}\n")).collect();
        journal
            .set_len(0)
            .and_then(|()| journal.write_all(left.as_bytes()))
            .to("save there", &self.path)
    }

    fn delete(&self, line: &str, needed: Option<&str>) -> io::Result<()> {
        let (folder, file) = line.split_once('/').map_or((line, None), |(a, b)| (a, Some(b)));
        let is_debris =
            is_save_folder(folder) && Some(folder) != needed && file.is_none_or(is_plain);
        if !is_debris || !fs::symlink_metadata(self.path.join(folder))?.is_dir() {
            return Ok(());
        }
        let path = self.path.join(line);
        if file.is_some() { fs::remove_file(path) } else { fs::remove_dir(path) }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // The journal still names whatever this fails to clear.
        let _ = self.sweep();
        // A child process may hold the descriptor for a while yet.
        let _ = self.journal.unlock();
    }
}

/// Makes a folder and those above it, so that they last.
fn create(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() {
        return Err(io::Error::other("the path is empty"));
    }
    let missing = |it: &&Path| !it.as_os_str().is_empty() && !it.exists();
    let new: Vec<_> = path.ancestors().take_while(missing).collect();
    fs::create_dir_all(path)?;
    new.into_iter().try_for_each(|folder| sync_folder(parent(folder)))
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(JOURNAL);
    if path.is_symlink() {
        return Err(fault(ErrorKind::Io, &path, "it is a link, and a save would empty its target"));
    }
    let journal = OpenOptions::new().read(true).append(true).create(true).open(path);
    let journal = journal.to("save there", folder)?;
    match journal.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(fault(ErrorKind::Io, folder, "another save into this folder is under way"))
        }
        // Lustre has no locks unless it is mounted with them.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(journal),
    }
}
