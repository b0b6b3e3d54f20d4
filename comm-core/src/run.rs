//! Starting MPI, and leaving it together or not at all.

use std::error::Error as StdError;
use std::iter::successors;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use mpi::Threading;

use crate::agreement::{agree, agree_within, call::Call};
use crate::error::{Error, ErrorKind};
use crate::runtime::{abort_on_panic, end_job, print_error, report};
use crate::wait::Site;
use crate::{Communicator, settings, sys};

/// How long a failing rank waits to learn whether all ranks share its error.
const PATIENCE: Duration = Duration::from_secs(2);

/// Starts MPI, calls `body` with the communicator of all ranks, and ends MPI. Collective.
///
/// Without a launcher there is one rank. Other threads, such as rayon's, may run alongside; the
/// handles stay on this one. A process can call `run` once. If other code starts MPI, use
/// [`Communicator::adopt`] instead.
///
/// | How `body` ends | What happens |
/// | --- | --- |
/// | `Ok` on every rank | Returns success |
/// | The same error on every rank | Rank 0 prints it, and every rank returns failure |
/// | An error on some ranks | They print it with their rank, and the job ends within about 2 s |
/// | A panic | Its message is printed with the rank, and the job ends at once |
/// | `Ok` while other ranks wait in a collective call, on the world or on a handle that `body` drops | That is printed, and the job ends |
///
/// In `body`, `?` takes any error. Call a function that returns another type, such as
/// `anyhow::Result`, as `run(|world| Ok(solve(world)?))`.
///
/// Another MPI's launcher, or a malformed `COMM_*` variable, is reported before `body` runs.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     comm_core::run(|world| {
///         println!("rank {} of {}", world.rank(), world.size());
///         Ok(())
///     })
/// }
/// ```
#[track_caller]
pub fn run(body: impl FnOnce(&Communicator) -> Result<(), Box<dyn StdError>>) -> ExitCode {
    let site = Site::here("the end of `run`");
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        print_error(
            "MPI has already been started in this process: call `run` once, or use \
             `Communicator::adopt` if other code starts MPI",
        );
        return ExitCode::FAILURE;
    };
    let world = sys::place_in_world()
        .and_then(|(_, size)| settings::check_launcher(size))
        .and_then(|()| Communicator::adopt(&universe.world()));
    let world = match world {
        Ok(world) => world,
        Err(cause) if cause.kind() == ErrorKind::Environment => {
            if matches!(sys::place_in_world(), Ok((0, _))) {
                print_error(cause);
            }
            return ExitCode::FAILURE;
        }
        Err(cause) => {
            report(format_args!("could not start: {cause}"));
            end_job(1)
        }
    };
    // A panic must not reach `universe`, whose drop would wait for the other ranks.
    abort_on_panic(|| match body(&world) {
        Ok(()) => succeed(&world, site),
        Err(cause) => fail(&world, site, &*cause),
    })
}

fn succeed(world: &Communicator, site: Site) -> ExitCode {
    let Err(cause) = agree(world, &Call::leaving(site, None), Ok(())) else {
        return ExitCode::SUCCESS;
    };
    // A rank that failed speaks first, then one that the error names, so that there is one message.
    sleep(if cause.ranks().contains(&world.rank()) { PATIENCE / 2 } else { PATIENCE * 2 });
    print_error(cause);
    end_job(1)
}

fn fail(world: &Communicator, site: Site, cause: &(dyn StdError + 'static)) -> ExitCode {
    let chain = || successors(Some(cause), |&link| link.source());
    // Some errors print their source themselves.
    let add = |text: String, next: String| {
        if text.contains(&next) { text } else { format!("{text}: {next}") }
    };
    let message = chain().map(ToString::to_string).reduce(add).unwrap_or_default();
    let peer_left = |error: &Error| error.kind() == ErrorKind::PeerLeft;

    if chain().filter_map(|link| link.downcast_ref()).any(peer_left) {
        // The peer probably failed first, and its message is the one worth reading.
        sleep(PATIENCE * 3 / 2);
    } else if agree_within(world, &Call::leaving(site, Some(&message)), PATIENCE) {
        if world.rank() == 0 {
            print_error(message);
        }
        return ExitCode::FAILURE;
    }
    report(format_args!("failed: {message}"));
    end_job(1)
}
