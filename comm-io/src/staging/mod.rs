//! Moves a distributed array to or from the few ranks that touch its file, a window at a time.
//!
//! In each round, the ranks tell the agents which rows of their windows they hold, and then the bytes
//! travel. So an agent needs no table of who owns what, and nothing is planned beyond the round.

mod brick;
mod lanes;
mod rows;
mod settings;
mod share;
mod windows;

use std::collections::BTreeSet;
use std::ops::Range;

use comm_collectives::Collectives;
use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::channel::{sparse_exchange, sparse_exchange_then};
use comm_core::internal::memory::{check_room, try_zeros};
use comm_core::internal::plan::placement;
use comm_core::internal::sys::chunk_limit;
use comm_core::{Communicator, Result};

pub(crate) use self::brick::Brick;
use self::lanes::Lanes;
use self::rows::ByteRows;
use self::settings::Settings;
pub(crate) use self::share::{Share, Stretch};
use self::windows::{Windows, is_agent, spread};

/// Fails unless there is memory for the packets that a sparse exchange has in flight, at most 32 of
/// about 128 KiB. Without it the exchange would end the job.
pub(crate) fn check_room_to_exchange() -> Result<()> {
    check_room(4 << 20, 1)
}

/// Fills `buffer` with copies of `pattern`, of whose first so many bytes are `skipped`.
fn repeat(pattern: &[u8], skipped: usize, buffer: &mut [u8]) {
    let mut filled = pattern.len().min(buffer.len());
    let first = pattern.iter().cycle().skip(skipped);
    buffer[..filled].iter_mut().zip(first).for_each(|(to, from)| *to = *from);
    while filled < buffer.len() {
        let more = filled.min(buffer.len() - filled);
        buffer.copy_within(..more, filled);
        filled += more;
    }
}

/// Where windows may end.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cuts {
    /// At whole blocks of a file whose data starts at this offset, so that no two writers share one.
    BlocksAfter(usize),
    /// Between items of this size, so that a reader can convert them.
    Items(usize),
}

pub(crate) struct Staging<'a> {
    comm: &'a Communicator,
    call: &'a Call<'a>,
    share: Share,
    windows: Windows,
    /// This rank's number among the agents.
    agent: Option<usize>,
    /// The number and rank of each agent whose domain has some of our cells.
    served_by: Vec<(usize, usize)>,
    lanes: Lanes,
    buffer: Vec<u8>,
}

/// Who has what of one round's windows.
struct Claims {
    /// Rows of this rank's array, by agent.
    in_array: Vec<(usize, Vec<ByteRows>)>,
    /// Rows of this rank's window, by owner.
    in_window: Vec<(usize, Vec<ByteRows>)>,
}

impl<'a> Staging<'a> {
    /// Collective. For writing, the ranks' shares cover each of `len` bytes at most once.
    pub(crate) fn new(
        comm: &'a Communicator,
        call: &'a Call<'a>,
        share: Result<Share>,
        len: usize,
        cuts: Cuts,
    ) -> Result<Self> {
        let settings = Settings::agreed(comm, call.site())?;
        let agents = match settings.agents {
            Some(count) => spread(placement(comm).nodes.ranks(), count),
            None => {
                let are_agents = comm.all_gather(&is_agent(comm.node_rank(), comm.node_size()))?;
                (0..comm.size()).filter(|&rank| are_agents[rank]).collect()
            }
        };
        let agent = agents.binary_search(&comm.rank()).ok();
        let size = settings.window.min(chunk_limit());
        let (size, skew) = match cuts {
            Cuts::BlocksAfter(header) => (size, header % size),
            Cuts::Items(item) => (item * (size / item).max(1), 0),
        };
        let windows = Windows { len, size, skew, agents: agents.len() };
        let buffer = try_zeros(agent.map_or(0, |agent| windows.domain(agent).len().min(size)));
        let (share, buffer) = agree(comm, call, share.and_then(|share| Ok((share, buffer?))))?;

        let agents = agents.into_iter().enumerate();
        let served_by: Vec<_> = agents.filter(|it| share.meets(&windows.domain(it.0))).collect();
        let greetings: Vec<_> = served_by.iter().map(|&(_, rank)| (rank, &[0_u8][..])).collect();
        let clients = sparse_exchange(comm, call, &greetings)?.into_iter().map(|(rank, _)| rank);
        let peers: BTreeSet<_> = served_by.iter().map(|&(_, rank)| rank).chain(clients).collect();
        let lanes = Lanes::connect(comm, call, &peers, size)?;
        Ok(Self { comm, call, share, windows, agent, served_by, lanes, buffer })
    }

    /// The stretch of the data that this rank reads or writes.
    pub(crate) fn domain(&self) -> Range<usize> {
        self.agent.map_or(0..0, |agent| self.windows.domain(agent))
    }

    /// Gives `write` each window of this rank's domain in turn, with its offset. Collective: any rank's
    /// failure stops all.
    ///
    /// Cells that no rank has are copies of `filler`, which is empty if there are none.
    pub(crate) fn gather(
        &mut self,
        array: &[u8],
        filler: &[u8],
        write: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut written = Ok(());
        for number in 0..self.windows.rounds() {
            let Claims { in_array, in_window } = self.round(number, written)?;
            let window = self.window(number);
            let buffer = &mut self.buffer[..window.as_ref().map_or(0, Range::len)];
            if let Some(window) = window.as_ref().filter(|_| !filler.is_empty()) {
                repeat(filler, window.start % filler.len(), buffer);
            }
            let moved = self.lanes.swap(array, &in_array, buffer, &in_window);
            written = moved.and_then(|()| window.map_or(Ok(()), |it| write(it.start, buffer)));
        }
        agree(self.comm, self.call, written)
    }

    /// Has `read` fill each window of this rank's domain in turn, and hands them out. Collective: any
    /// rank's failure stops all.
    pub(crate) fn scatter(
        &mut self,
        array: &mut [u8],
        read: &mut dyn FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for number in 0..self.windows.rounds() {
            let window = self.window(number);
            let filled = window.map_or(Ok(()), |it| read(it.start, &mut self.buffer[..it.len()]));
            let Claims { in_array, in_window } = self.round(number, filled)?;
            self.lanes.swap(&self.buffer, &in_window, array, &in_array)?;
        }
        Ok(())
    }

    /// This rank's, if it has one in that round.
    fn window(&self, round: usize) -> Option<Range<usize>> {
        self.agent.map(|agent| self.windows.window(agent, round)).filter(|it| !it.is_empty())
    }

    /// Collective. It also agrees on the outcome of each rank's `last` step.
    fn round(&self, number: usize, last: Result<()>) -> Result<Claims> {
        let (mut claims, mut in_array) = (Vec::new(), Vec::new());
        let listed = last.and_then(|()| {
            for &(agent, rank) in &self.served_by {
                let [in_file, in_memory] = self.share.rows(&self.windows.window(agent, number))?;
                if !in_file.is_empty() {
                    claims.push((rank, in_file));
                    in_array.push((rank, in_memory));
                }
            }
            check_room_to_exchange()
        });
        let claims =
            listed.map(|()| claims.iter().map(|(rank, rows)| (*rank, &rows[..])).collect());
        let in_window = sparse_exchange_then(self.comm, self.call, claims, Ok)?;
        Ok(Claims { in_array, in_window })
    }
}
