//! What this process keeps from its first communicator until MPI ends, and how it gives up.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use crate::error::Result;
use crate::fabric::Fabric;
use crate::p2p::backlog::Backlog;
use crate::settings::Settings;
use crate::sys::{self, comm::Comm};

pub(crate) struct Runtime {
    pub(crate) settings: Settings,
    /// Whether another process wanted this core when we last gave it up.
    pub(crate) crowded: Cell<bool>,
    /// In order of creation, which is the same on all the ranks that have two of them.
    pub(crate) fabrics: RefCell<Vec<Rc<Fabric>>>,
    pub(crate) backlog: Backlog,
    /// MPI's side of the communicators that have been dropped since one was last made.
    pub(crate) retired: RefCell<Vec<Rc<Comm>>>,
}

thread_local! {
    // Leaked, so that a handle in one of the user's thread-locals can be dropped at any time.
    static RUNTIME: Cell<Option<&'static Runtime>> = const { Cell::new(None) };
}

static WORLD_RANK: OnceLock<usize> = OnceLock::new();

/// The runtime, on MPI's thread while MPI runs.
#[inline]
pub(crate) fn current() -> Option<&'static Runtime> {
    RUNTIME.get()
}

/// The runtime, which is started with `settings` if this is the first call.
pub(crate) fn start(settings: Settings) -> Result<&'static Runtime> {
    sys::check_main_thread()?;
    if let Some(runtime) = current() {
        return Ok(runtime);
    }
    let (rank, _) = sys::place_in_world()?;
    WORLD_RANK.get_or_init(|| rank);
    sys::at_finalize(shut_down)?;
    let runtime = Box::leak(Box::new(Runtime {
        settings,
        crowded: Cell::new(false),
        fabrics: RefCell::default(),
        backlog: Backlog::default(),
        retired: RefCell::default(),
    }));
    RUNTIME.set(Some(runtime));
    Ok(runtime)
}

fn shut_down() {
    let Some(runtime) = current() else { return };
    runtime.backlog.cancel_receives();
    let fabrics = runtime.fabrics.borrow().clone();
    // Hang up on all before waiting on any.
    fabrics.iter().for_each(|fabric| fabric.hang_up());
    or_abort(runtime.backlog.finish_receives());
    fabrics.iter().for_each(|fabric| or_abort(fabric.shut_down()));
    or_abort(runtime.backlog.abandon_sends());
    or_abort(runtime.free_retired());
    runtime.fabrics.take();
    RUNTIME.set(None);
}

impl Runtime {
    /// MPI gives a freed communicator's context to a later one, and with it any message that was
    /// never received. So freeing waits until the ranks have met again, by when such a message has
    /// come, and a communicator that holds one is kept for good.
    pub(crate) fn free_retired(&self) -> Result<()> {
        for comm in self.retired.take() {
            // The first probe may only make MPI look for messages.
            if comm.probe(None, None)?.or(comm.probe(None, None)?).is_some() {
                std::mem::forget(comm);
            }
        }
        Ok(())
    }

    pub(crate) fn progress(&self) {
        self.backlog.advance();
        for fabric in self.fabrics.borrow().iter() {
            or_abort(fabric.progress());
        }
    }
}

/// Advances MPI, pending receives and what was dropped in flight, without waiting.
pub fn progress() {
    if let Some(runtime) = current() {
        runtime.progress();
    }
}

/// Prints a line about this rank. One write keeps it whole among the other ranks' output.
pub(crate) fn report(what: impl Display) {
    match WORLD_RANK.get() {
        Some(rank) => print_error(format_args!("rank {rank} {what}")),
        None => print_error(format_args!("this process {what}")),
    }
}

pub(crate) fn print_error(message: impl Display) {
    let _ = std::io::stdout().flush();
    let message = message.to_string();
    // An argument parser's message often comes with the same prefix.
    let line = format!("error: {}\n", message.trim_start_matches("error: ").trim_end());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Ends the job, once the launcher has had a moment to forward what was printed.
pub(crate) fn end_job(status: u8) -> ! {
    let _ = std::io::stdout().flush();
    std::thread::sleep(Duration::from_millis(100));
    sys::abort(status)
}

/// For a failure that cannot be returned: MPI still holds borrowed memory, or no caller is there.
#[inline]
pub(crate) fn or_abort<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|cause| {
        report(format_args!("cannot go on: {cause}"));
        end_job(1)
    })
}

/// Runs `body`, and ends the job with its message if it panics.
#[inline]
pub fn abort_on_panic<R>(body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| panicked(&*payload))
}

#[cold]
fn panicked(payload: &(dyn Any + Send)) -> ! {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    report(format_args!("panicked: {text}"));
    end_job(101)
}
