//! Adds a rank's own terms to a total, on threads where there are enough of them.

use comm_core::Result;

use super::kernel::Adder;
use super::total::Total;
use crate::Float;
use crate::engine::Engine;
use crate::piece::Piece;
use crate::terms::Sink;

pub(super) struct Local<'a> {
    pub(super) total: &'a mut Total,
    pub(super) engine: &'a Engine,
}

impl<T: Float> Sink<T> for Local<'_> {
    #[allow(clippy::while_let_on_iterator, reason = "threads may take over the rest")]
    fn take(self, mut pieces: impl Iterator<Item: Piece<T>>) -> Result<()> {
        #[cfg(feature = "rayon")]
        let mut terms = 0usize;
        let mut adder = Adder::new(self.engine.backend, self.total);
        while let Some(piece) = pieces.next() {
            #[cfg(feature = "rayon")]
            if !self.engine.threads.is_serial() {
                // The number of terms shows only as the rows go by.
                terms = terms.saturating_add(piece.len());
                if terms >= crate::Threads::MIN_TERMS {
                    adder.finish();
                    self.take_on_threads(std::iter::once(piece).chain(pieces));
                    return Ok(());
                }
            }
            adder.add(piece);
        }
        adder.finish();
        Ok(())
    }
}

#[cfg(feature = "rayon")]
impl Local<'_> {
    #[inline(never)]
    fn take_on_threads<T: Float, P: Piece<T>>(self, pieces: impl Iterator<Item = P>) {
        use rayon::prelude::*;

        use crate::engine::Wave;

        const TASK_TERMS: usize = 1 << 14;
        const TASKS_PER_TOTAL: usize = 4;

        let add = |tasks: &[Option<P>]| {
            let mut total = Total::EMPTY;
            let mut adder = Adder::new(self.engine.backend, &mut total);
            tasks.iter().flatten().for_each(|&piece| adder.add(piece));
            adder.finish();
            total
        };
        let merge = |mut left: Total, right| {
            left.merge(right);
            left
        };
        let mut run = |wave: &mut Wave<P>| {
            let (tasks, worthwhile) = wave.take();
            let on_threads =
                || tasks.par_chunks(TASKS_PER_TOTAL).map(add).reduce(|| Total::EMPTY, merge);
            let threads = &self.engine.threads;
            self.total.merge(if worthwhile { threads.install(on_threads) } else { add(tasks) });
        };
        let mut wave = Wave::new();
        for task in pieces.flat_map(|piece| piece.parts(TASK_TERMS)) {
            if wave.push(task, task.len()) {
                run(&mut wave);
            }
        }
        run(&mut wave);
    }
}
