//! The agreement round that opens every collective call, and the error that it gives all ranks.

pub(crate) mod call;
pub mod schedule;
pub(crate) mod sweep;

use std::time::{Duration, Instant};

use crate::Communicator;
use crate::channel::{Channel, Flow};
use crate::communicator::Members;
use crate::error::{Error, ErrorKind, Result, error};
use crate::runtime::abort_on_panic;
use crate::sys::comm::Comm;
use crate::wait::Site;
use call::Call;
use sweep::{Partial, Sweep};

/// The most bytes that can travel with the round.
pub const PAYLOAD: usize = 1024;

/// A communicator's own sweep.
#[derive(Debug)]
pub(crate) struct Agreement {
    sweep: Sweep,
    /// Why a round was cut short. The ranks are then out of step for good.
    broken: Option<Error>,
}

impl Agreement {
    pub(crate) fn connect(members: &Members, site: Site) -> Result<Self> {
        let steps = schedule::fewest_rounds(members.rank, members.in_fabric.len());
        let sweep = Sweep::over(
            steps,
            |_| PAYLOAD,
            |links| Channel::open(members, site, Flow::Paired, links),
        )?;
        Ok(Self { sweep, broken: None })
    }

    #[inline]
    fn round(&mut self, call: &Call<'_>, ok: bool, partial: &mut impl Partial) -> Result<bool> {
        if let Some(cause) = &self.broken {
            return Err(cause.clone());
        }
        self.sweep.begin(call, ok);
        // A user's operation may panic, and a caught panic would leave the ranks out of step too.
        let verdict = abort_on_panic(|| self.sweep.finish(call.site, partial));
        verdict.inspect_err(|cause| self.broken = Some(cause.clone()))
    }
}

/// Collective. Returns `local` if every rank made the same call and has an `Ok`; otherwise every
/// rank gets the same error.
#[inline]
pub fn agree<R>(comm: &Communicator, call: &Call<'_>, local: Result<R>) -> Result<R> {
    agree_carrying(comm, call, local, &mut ())
}

/// `agree`, reducing a value of at most `PAYLOAD` bytes on the way.
#[inline]
pub fn agree_carrying<R>(
    comm: &Communicator,
    call: &Call<'_>,
    local: Result<R>,
    partial: &mut impl Partial,
) -> Result<R> {
    if comm.agreement().borrow_mut().round(call, local.is_ok(), partial)? {
        return local;
    }
    // SAFETY: the round failed on every rank, so all of them come here.
    Err(unsafe { explain(comm.sys(), call, local.err()) }.unwrap_or_else(|cause| cause))
}

/// Whether all ranks make this call in time. After a `false` the job must end.
pub(crate) fn agree_within(comm: &Communicator, call: &Call<'_>, patience: Duration) -> bool {
    let mut agreement = comm.agreement().borrow_mut();
    if agreement.broken.is_some() {
        return false;
    }
    let (sweep, start) = (&mut agreement.sweep, Instant::now());
    sweep.begin(call, true);
    // Not a `Waiter`: a short `COMM_TIMEOUT` must not end the job before the error is printed.
    while sweep.poll(&mut ()) == Ok(false) {
        if start.elapsed() > patience {
            return false;
        }
        crate::runtime::progress();
        std::thread::sleep(Duration::from_micros(200));
    }
    // The other ranks are left in `explain`: they have nothing to add to this rank's message.
    sweep.finish(call.site, &mut ()) == Ok(true)
}

/// Finds the ranks at fault, and builds the same error on all. It takes O(size) memory.
///
/// # Safety
/// Every rank must call this next on `comm`, or end the job.
#[cold]
unsafe fn explain(comm: &Comm, call: &Call<'_>, failure: Option<Error>) -> Result<Error> {
    let did = call.to_string();
    let why = failure.as_ref().map(Error::to_string).unwrap_or_default();
    let kind = failure.map_or(u64::MAX, |failure| failure.kind() as u64);
    // SAFETY: all ranks are here, with the same type.
    let all = unsafe { comm.all_gather_value([call.digest, kind]) }?;
    let text_of = |rank: usize, mine: &str| {
        let mut len = mine.len().to_ne_bytes();
        // SAFETY: all ranks pick the same root from `all`, and learn the length before the text.
        unsafe {
            comm.broadcast(rank, &mut len[..])?;
            let mut text = mine.as_bytes().to_vec();
            text.resize(usize::from_ne_bytes(len), 0);
            comm.broadcast(rank, &mut text[..])?;
            Ok::<_, Error>(String::from_utf8_lossy(&text).into_owned())
        }
    };

    if let Some(rank) = all.iter().position(|[digest, _]| *digest != all[0][0]) {
        let (first, other) = (text_of(0, &did)?, text_of(rank, &did)?);
        let message = format!(
            "every rank must make the same collective call, but\n  rank 0 {first}\n  rank {rank} {other}"
        );
        return Ok(error(ErrorKind::Disagreement, message).naming(&[0, rank]));
    }
    let kind_of = |[_, kind]: &[u64; 2]| ErrorKind::ALL.get(*kind as usize).copied();
    let mut failed = all.iter().enumerate().filter_map(|(rank, it)| Some((rank, kind_of(it)?)));
    let (rank, kind) = failed.next().expect("equal calls fail only if a rank's check did");
    let (did, why) = (text_of(rank, &did)?, text_of(rank, &why)?);
    Ok(error(kind, format!("{why}\n  rank {rank} {did}")).naming(&[rank]))
}
