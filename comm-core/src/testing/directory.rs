//! A job's directory, in which its ranks record how far they came.
//!
//! File locks tie the lifetimes together, because launchers scatter ranks over process groups. The
//! test holds one lock, and a rank kills itself when that is released, even by the test's death.
//! Each rank holds another, which tells the test when it is gone.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, mem, process, thread};

use rustix::process::{Signal, getpid, kill_process};

const LIFELINE: &str = "lifeline";

/// What a rank can record.
#[derive(Debug, Clone, Copy)]
pub(super) enum Mark {
    /// It reached the job in the test function.
    Arrived,
    /// Its world has another size than the job.
    WrongWorld,
    /// It is the first rank of its node.
    LeadsNode,
    /// Its closure returned.
    Finished,
}

#[derive(Debug)]
pub(super) struct JobDirectory(pub(super) PathBuf);

impl JobDirectory {
    /// For the test: ranks live only while the returned file stays locked.
    pub(super) fn hold_lifeline(&self) -> io::Result<File> {
        let lifeline = File::create(self.0.join(LIFELINE))?;
        lifeline.lock()?;
        Ok(lifeline)
    }

    /// For a rank: records its arrival, and ends it when the lifeline is released.
    pub(super) fn join(&self) -> io::Result<()> {
        let presence = self.mark(Mark::Arrived)?;
        presence.lock()?;
        mem::forget(presence);
        let lifeline = File::open(self.0.join(LIFELINE))?;
        thread::Builder::new().spawn(move || {
            while lifeline.lock_shared().is_err_and(|e| e.kind() == io::ErrorKind::Interrupted) {}
            kill_process(getpid(), Signal::KILL)
        })?;
        Ok(())
    }

    pub(super) fn mark(&self, mark: Mark) -> io::Result<File> {
        File::create(self.0.join(format!("{}.{mark:?}", process::id())))
    }

    pub(super) fn count(&self, mark: Mark) -> usize {
        self.marked(mark).count()
    }

    pub(super) fn anyone_alive(&self) -> bool {
        let locked = |path: &Path| File::open(path).is_ok_and(|file| file.try_lock().is_err());
        self.marked(Mark::Arrived).any(|path| locked(&path))
    }

    fn marked(&self, mark: Mark) -> impl Iterator<Item = PathBuf> {
        let extension = format!("{mark:?}");
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(move |p| p.extension() == Some(extension.as_ref()))
    }
}
