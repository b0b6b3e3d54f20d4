//! Writes the data that is about to travel, as a solver has always just done.
//!
//! Data that never changes stays in the receiver's cache too, and then seems to travel for free.
//! One store takes a whole cache line from all other cores, so that is all the benchmarks pay for.

/// The values in a cache line.
const LINE: usize = 8;

#[inline(always)]
fn store(place: &mut f64) {
    // SAFETY: the place comes from a mutable reference.
    unsafe { std::ptr::write_volatile(place, *place) };
}

/// Stores to every cache line of `data`. The values stay as they are.
#[inline]
pub(crate) fn rewrite(data: &mut [f64]) {
    data.iter_mut().step_by(LINE).for_each(store);
    data.last_mut().map(store);
}

/// The same for the values of an array at `offsets`, which ascend.
pub(crate) fn rewriter(offsets: Vec<usize>) -> impl Fn(&mut [f64]) {
    let runs = offsets.chunk_by(|a, b| b - a < LINE);
    let spaced = runs.flat_map(|run| run.iter().step_by(LINE).chain(run[1..].last()));
    let spaced: Vec<u32> = spaced.map(|&offset| offset.try_into().unwrap()).collect();
    move |array| spaced.iter().for_each(|&offset| store(&mut array[offset as usize]))
}
