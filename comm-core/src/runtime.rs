//! What this process keeps from its first communicator until MPI ends, and the order of that end.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::channel::network::Network;
use crate::error::Result;
use crate::mailbox::registry::Registry;
use crate::progress::engine::Engine;
use crate::progress::site::Site;
use crate::settings::Settings;
use crate::sys::exit::{WORLD_RANK, end_job, or_abort, report};
use crate::sys::{self, comm::Comm};
use crate::trace::{Judge, Outcome};

pub(crate) struct Runtime {
    settings: Settings,
    engine: &'static Engine,
    /// In order of creation, which is the same on all the ranks that have two of them.
    networks: RefCell<Vec<Rc<Network>>>,
    pub(crate) mailboxes: Rc<Registry>,
}

thread_local! {
    static RUNTIME: Cell<Option<&'static Runtime>> = const { Cell::new(None) };
}

impl Runtime {
    /// The runtime, which is started with `settings` if this is the first call.
    pub(crate) fn start(settings: Settings) -> Result<&'static Self> {
        sys::check_main_thread()?;
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        let (rank, _) = sys::place_in_world()?;
        WORLD_RANK.get_or_init(|| rank);
        let mailboxes = Registry::new()?;
        sys::at_finalize(Self::finalize)?;
        let engine = Engine::start(settings.long_wait);
        engine.add_traffic(mailboxes.clone());
        let runtime =
            Box::leak(Box::new(Self { settings, engine, networks: RefCell::default(), mailboxes }));
        RUNTIME.set(Some(runtime));
        Ok(runtime)
    }

    /// A network that reaches every rank of `comm`.
    ///
    /// # Safety
    /// Every rank must make this call next on `comm`.
    pub(crate) unsafe fn network_for(&self, comm: &Comm) -> Result<Rc<Network>> {
        // SAFETY: all ranks are here.
        if let Some(known) = unsafe { Network::reaching(&self.networks.borrow(), comm) }? {
            return Ok(known);
        }
        let network = Network::create(self.engine, self.settings, comm)?;
        self.networks.borrow_mut().push(Rc::clone(&network));
        Ok(network)
    }

    /// Runs within `MPI_Finalize`, on whichever thread calls that.
    fn finalize() {
        let Some(runtime) = RUNTIME.take() else {
            // The handles' thread may be writing to the window that MPI is about to unmap.
            report(
                "ended MPI on another thread than the one that started it; call `MPI_Finalize`, or \
                 drop the `Universe`, on that one",
            );
            end_job(1)
        };
        or_abort(runtime.shut_down());
    }

    /// The only place where waiting for peers is allowed.
    fn shut_down(&self) -> Result<()> {
        let (site, networks) = (Site::here("the end of MPI"), self.networks.take());
        // Unfinished runs must not touch a closed channel, but MPI may still hold their memory.
        let unfinished = self.engine.work.take_all();
        // Hang up on all before waiting on any.
        networks.iter().try_for_each(|network| network.hang_up())?;
        self.mailboxes.end_operations(site)?;
        networks.iter().try_for_each(|network| network.await_silence(site))?;
        report_missing_trace(&networks, site)?;
        self.mailboxes.shut_down(site)?;
        drop(unfinished);
        self.engine.stop();
        // SAFETY: all are silent, and MPI is marked as finalised when this returns.
        networks.iter().try_for_each(|network| unsafe { network.shut_down() })
    }
}

/// Says so if a trace was asked for and never began, and ends the job if it was to be checked.
/// Collective, once all ranks have done their work.
fn report_missing_trace(networks: &[Rc<Network>], site: Site) -> Result<()> {
    let would_judge = networks.first().is_some_and(|first| first.trace && first.comm.rank == 0);
    if would_judge && Judge::report_absence() == Outcome::Failed {
        end_job(1);
    }
    // Open MPI 4's launcher can hang or crash if a rank aborts while others go on to end MPI.
    networks.iter().filter(|network| network.trace).try_for_each(|network| network.meet(site))
}
