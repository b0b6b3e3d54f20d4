//! The plan that keeps copies of other ranks' entries, named by global index.

use std::collections::hash_map::Entry;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::error;
use comm_core::internal::progress::Site;
use comm_core::{Communicator, ErrorKind, Result, SumCells};
use rustc_hash::FxHashMap;

use super::directory::{self, Common};
use crate::array::cursor::Cursor;
use crate::array::frame::{Extent, LIMIT};
use crate::mover::Direction::{Forward, Reverse, Sums};
use crate::mover::message::Check;
use crate::mover::part::{Link, Part};
use crate::mover::rounds::Mover;
use crate::mover::route::Route;
use crate::{Elements, Fields, FieldsCombine, FieldsMut};

/// A reusable plan that fills ghosts by global index, for unstructured meshes and sparse matrices.
///
/// Each rank says which indices it owns and which it needs. You keep the values, in an array of
/// [`array_len`](Self::array_len) elements: first the owned entries in the order given, then one ghost
/// for each index that another rank owns. Running the plan allocates nothing.
///
/// `E` is the element type, or a tuple of types for several fields that travel together.
///
/// ```
/// use comm_topology::Ghosts;
///
/// # fn main() -> std::process::ExitCode { comm_topology::run(|world| {
/// let first = 10 * world.rank() as u64;
/// let mut ghosts = Ghosts::<f64>::new(world, first..first + 10, [3, 7, 3])?;
/// let mut x = vec![world.rank() as f64; ghosts.array_len()];
/// ghosts.exchange(&mut x)?;
/// assert_eq!(x[ghosts.to_local(7).unwrap()], 0.0);
/// # Ok(()) }) }
/// ```
///
/// Every rank makes the same sequence of exchanges on a plan, but waits only for the ranks that it
/// shares indices with.
pub struct Ghosts<E> {
    globals: Vec<u64>,
    locals: FxHashMap<u64, u32>,
    owned_len: usize,
    shared: Vec<usize>,
    shape: Shape,
    mover: Mover,
    elements: PhantomData<E>,
}

/// The entries of a field, and the values in each.
#[derive(Clone, Copy)]
struct Shape([usize; 2]);

impl Shape {
    #[inline]
    fn extent(&self) -> Extent<'_> {
        let [entries, block] = self.0;
        Extent::plain(&self.0[..if block == 1 { 1 } else { 2 }], entries * block)
    }
}

/// A rank's own lists, without repeats.
struct Lists {
    owned: Vec<u64>,
    wanted: Vec<u64>,
    /// The ghosts' values are yet to be found.
    locals: FxHashMap<u64, u32>,
}

impl Lists {
    fn new(owned: Vec<u64>, needed: impl IntoIterator<Item = u64>) -> Result<Self> {
        let mut locals: FxHashMap<_, _> = owned.iter().copied().zip(0..).collect();
        let mut wanted = Vec::new();
        for index in needed {
            if let Entry::Vacant(entry) = locals.entry(index) {
                entry.insert(0);
                wanted.push(index);
                directory::check_count(owned.len() + wanted.len())?;
            }
        }
        Ok(Self { owned, wanted, locals })
    }

    fn check_size(self, block: usize, sizes: &[usize]) -> Result<Self> {
        let entries = self.owned.len() + self.wanted.len();
        if sizes.iter().all(|&size| size.saturating_mul(block).saturating_mul(entries) <= LIMIT) {
            return Ok(self);
        }
        let message = format!("{entries} blocks of {block} values exceed the address space");
        Err(error(ErrorKind::Limit, message))
    }
}

impl<E: Copy> Ghosts<E> {
    /// Finds the owners of the indices that each rank needs. Collective.
    ///
    /// `owned` may be a range or any list, in any order and with gaps. `needed` may repeat indices and
    /// include this rank's own.
    ///
    /// # Errors
    /// The same on every rank: if an index is needed that no rank owns, one is owned twice, the ranks
    /// differ in `E`, or a rank has 2³² or more distinct indices.
    #[track_caller]
    pub fn new<Kind>(
        communicator: &Communicator,
        owned: impl IntoIterator<Item = u64>,
        needed: impl IntoIterator<Item = u64>,
    ) -> Result<Self>
    where
        E: Elements<Kind>,
    {
        Self::with_block(communicator, owned, needed, 1)
    }

    /// Like [`new`](Self::new), with `block` adjacent values for each index: those of the local index
    /// `i` begin at `i * block`. Collective.
    ///
    /// # Errors
    /// As for [`new`](Self::new), and if the ranks differ in `block`.
    #[track_caller]
    pub fn with_block<Kind>(
        communicator: &Communicator,
        owned: impl IntoIterator<Item = u64>,
        needed: impl IntoIterator<Item = u64>,
        block: usize,
    ) -> Result<Self>
    where
        E: Elements<Kind>,
    {
        let site = Site::here("Ghosts::new");
        let _span = site.enter(0);
        let (names, sizes): (Vec<_>, Vec<_>) = E::types().iter().map(|t| (t.name, t.size)).unzip();
        let names = format!("{} of {sizes:?} bytes", names.join(", "));
        let call = Call::new(site).text("elements", &names).number("block", block);
        let lists = directory::list(owned).and_then(|owned| Lists::new(owned, needed));
        let lists = agree(communicator, &call, lists.and_then(|it| it.check_size(block, &sizes)))?;
        Self::connect(communicator, &call, lists, block, &sizes)
    }

    fn connect(
        comm: &Communicator,
        call: &Call<'_>,
        Lists { owned: mut globals, wanted, mut locals }: Lists,
        block: usize,
        sizes: &[usize],
    ) -> Result<Self> {
        let common = directory::introduce(comm, call, &globals, &wanted)?;
        let (owned_len, mut shared, mut routes) = (globals.len(), Vec::new(), Vec::new());
        for (peer, Common { owned, wanted: positions }) in common {
            // The ghosts of one owner are adjacent, so its message is unpacked in one copy.
            let ghosts: Vec<u32> = (globals.len() as u32..).take(positions.len()).collect();
            globals.extend(positions.iter().map(|&position| wanted[position as usize]));
            shared.extend(owned.iter().map(|&local| local as usize));
            let [owned, ghosts] = [owned, ghosts].map(|entries| Part::of_entries(&entries, block));
            routes.push(Route::new(peer, vec![Link { owned, ghosts, runs: None }], sizes));
        }
        locals.extend(globals[owned_len..].iter().copied().zip(owned_len as u32..));
        shared.sort_unstable();
        shared.dedup();

        let routes = agree(comm, call, routes.into_iter().collect())?;
        let mover = Mover::connect(comm, call.site(), "ghost", routes, sizes)?;
        let shape = Shape([globals.len(), block]);
        Ok(Self { globals, locals, owned_len, shared, shape, mover, elements: PhantomData })
    }

    /// Fills the ghosts of `fields` from their owners. Collective with the neighbours.
    ///
    /// # Errors
    /// - A field of the wrong length. This is local: nothing was sent or changed, and the call may
    ///   be made again.
    /// - A neighbour that made a reverse exchange instead. Both get the error, some ghosts may be
    ///   stale, and the plan stays usable.
    /// - A neighbour that dropped its plan.
    #[track_caller]
    pub fn exchange(&mut self, fields: &mut (impl FieldsMut<E> + ?Sized)) -> Result<()> {
        let span = self.mover.enter("ghost exchange", Forward);
        let (site, extent) = (span.site(), &self.shape.extent());
        fields.read(&mut Cursor::new(extent), &mut Check).map_err(|cause| site.locate(cause))?;
        self.mover.exchange(site, extent, fields, |_| Ok(()))
    }

    /// Begins an exchange by copying out the entries that others need, so `fields` is free again on
    /// return. Collective with the neighbours, but does not wait for them.
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange).
    #[track_caller]
    pub fn start(&mut self, fields: &(impl Fields<E> + ?Sized)) -> Result<PendingGhosts<'_, E>> {
        let span = self.mover.enter("ghost exchange", Forward);
        let (site, extent) = (span.site(), &self.shape.extent());
        fields.read(&mut Cursor::new(extent), &mut Check).map_err(|cause| site.locate(cause))?;
        self.mover.start(site, Forward, extent, fields)?;
        Ok(PendingGhosts { ghosts: self })
    }

    /// Combines each ghost into its owner's entry, as `op(entry, ghost)`. Collective with the neighbours.
    ///
    /// Ghosts keep their values. They are combined in order of rank, so the bits are the same on every
    /// run. Floating-point results do depend on the partition, unlike those of
    /// [`reverse_sums`](Self::reverse_sums).
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange). If a neighbour called that instead, some ghosts may have
    /// been combined and others not. A [`Named`](crate::op::Named) operation that does not suit a field is
    /// a local error too.
    #[track_caller]
    pub fn reverse<O>(
        &mut self,
        fields: &mut (impl FieldsCombine<E, O> + ?Sized),
        op: O,
    ) -> Result<()> {
        let span = self.mover.enter("reverse ghost exchange", Reverse);
        let (site, extent) = (span.site(), &self.shape.extent());
        fields
            .combine(&mut Cursor::new(extent), &op, &mut Check)
            .map_err(|cause| site.locate(cause))?;
        self.mover.start(site, Reverse, extent, fields)?;
        self.mover.combine(site, extent, fields, &op)
    }

    /// [`reverse`](Self::reverse) for exact sums, such as a `comm_reproducible::SumArray` of the
    /// [array's length](Self::array_len): adds each ghost's terms to its owner's. The results have the
    /// same bits on any partition. Collective with the neighbours.
    ///
    /// Ghosts keep their terms, so call it once for each `clear`.
    ///
    /// Its buffers grow on first use, and when sums take more room than before.
    ///
    /// # Errors
    /// As for [`exchange`](Self::exchange). If a neighbour made another call, no sum has changed.
    #[track_caller]
    pub fn reverse_sums(&mut self, sums: &mut impl SumCells<E>) -> Result<()> {
        let span = self.mover.enter("reverse ghost exchange of sums", Sums);
        self.mover.reverse_sums(span.site(), self.shape.extent(), sums, &[], &[])
    }
}

impl<E> Ghosts<E> {
    /// The length of this rank's arrays: a value, or a block, for each owned index and each ghost.
    pub fn array_len(&self) -> usize {
        self.shape.extent().len
    }

    /// How many indices this rank owns. The local indices from here on are ghosts.
    pub fn owned_len(&self) -> usize {
        self.owned_len
    }

    /// The local index of a `global` one that this rank owns or needs.
    pub fn to_local(&self, global: u64) -> Option<usize> {
        self.locals.get(&global).map(|&local| local as usize)
    }

    /// The global index for each local one. Ghosts are ordered by owner, and then as it lists them.
    pub fn globals(&self) -> &[u64] {
        &self.globals
    }

    /// The local indices of the owned entries that other ranks need, ascending.
    pub fn shared(&self) -> &[usize] {
        &self.shared
    }
}

impl<E> fmt::Debug for Ghosts<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers: Vec<_> = self.mover.routes().map(|route| route.peer).collect();
        f.debug_struct("Ghosts")
            .field("owned", &self.owned_len)
            .field("ghosts", &(self.globals.len() - self.owned_len))
            .field("peers", &peers)
            .finish_non_exhaustive()
    }
}

/// An exchange of ghosts that has [started](Ghosts::start). It lends out its plan, so the indices are
/// at hand meanwhile.
///
/// It holds no pointer into your arrays, so dropping or forgetting it is safe. The neighbours still get
/// their ghosts, this rank's stay as they are, and the plan's next exchange discards the late messages.
#[derive(Debug)]
#[must_use = "the ghosts are filled by `finish`"]
pub struct PendingGhosts<'a, E> {
    ghosts: &'a mut Ghosts<E>,
}

impl<E> Deref for PendingGhosts<'_, E> {
    type Target = Ghosts<E>;

    fn deref(&self) -> &Ghosts<E> {
        self.ghosts
    }
}

impl<E: Copy> PendingGhosts<'_, E> {
    /// Advances the transfers, and says whether [`finish`](Self::finish) would return without waiting.
    ///
    /// # Errors
    /// If a neighbour dropped its plan.
    #[track_caller]
    pub fn poll(&mut self) -> Result<bool> {
        let _span = Site::here("ghost poll").enter(0);
        self.ghosts.mover.poll()
    }

    /// Waits for the neighbours and fills the ghosts of `fields` from the entries as they were at the
    /// start.
    ///
    /// # Errors
    /// As for [`Ghosts::exchange`], except that a field of the wrong length abandons the exchange.
    #[track_caller]
    pub fn finish(self, fields: &mut (impl FieldsMut<E> + ?Sized)) -> Result<()> {
        let span = Site::here("ghost exchange").enter(0);
        let (site, extent) = (span.site(), &self.ghosts.shape.extent());
        fields.read(&mut Cursor::new(extent), &mut Check).map_err(|cause| site.locate(cause))?;
        self.ghosts.mover.finish(site, extent, fields)
    }
}
