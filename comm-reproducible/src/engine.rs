//! What runs a plan's local part: an instruction set and, with the `rayon` feature, threads.

use crate::simd::Backend;

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) backend: Backend,
    #[cfg(feature = "rayon")]
    pub(crate) threads: Threads,
}

impl Engine {
    pub(crate) fn new(backend: Backend) -> Self {
        Self {
            backend,
            #[cfg(feature = "rayon")]
            threads: Threads::Serial,
        }
    }
}

/// The threads that a plan uses for a local part of 131,072 terms or more.
///
/// The result has the same bits with any of them, and ranks may choose differently. Only the
/// calling thread communicates.
#[cfg(feature = "rayon")]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Threads {
    /// The calling thread alone, which is right when ranks fill the node.
    #[default]
    Serial,
    /// Rayon's global pool.
    Global,
    /// A pool of your own.
    Pool(std::sync::Arc<rayon::ThreadPool>),
}

#[cfg(feature = "rayon")]
impl Threads {
    /// Fewer terms take less time than waking a pool.
    pub(crate) const MIN_TERMS: usize = 1 << 17;
    /// The most tasks handed to the pool at once.
    pub(crate) const WAVE: usize = 1024;

    pub(crate) fn is_serial(&self) -> bool {
        matches!(self, Self::Serial)
    }

    /// Runs `work`, with its parallel iterators on this pool.
    pub(crate) fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match self {
            Self::Pool(pool) => pool.install(work),
            Self::Serial | Self::Global => work(),
        }
    }
}

/// Gathers tasks on the stack, since an iterator over rows cannot be split between threads.
#[cfg(feature = "rayon")]
pub(crate) struct Wave<Task> {
    tasks: arrayvec::ArrayVec<Task, { Threads::WAVE }>,
    terms: usize,
}

#[cfg(feature = "rayon")]
impl<Task> Wave<Task> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { tasks: arrayvec::ArrayVec::new(), terms: 0 }
    }

    /// Adds a task of so many terms, and says whether the wave is now full.
    pub(crate) fn push(&mut self, task: Task, terms: usize) -> bool {
        self.tasks.push(task);
        self.terms += terms;
        self.tasks.is_full()
    }

    /// Gives `run` the tasks and whether they are worth the threads, and empties the wave.
    pub(crate) fn flush(&mut self, run: &mut impl FnMut(&[Task], bool)) {
        run(&self.tasks, std::mem::take(&mut self.terms) >= Threads::MIN_TERMS);
        self.tasks.clear();
    }
}
