//! Reduces a rank's own terms to one value per maximal aligned block of its ranges.
//!
//! The terms arrive in pieces that may end anywhere. Each is cut into aligned blocks, whose values
//! go on a stack and join their left siblings there, like the carries of a binary counter.

use std::ops::Range;

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use super::kernel::MAX_BLOCK;
use super::operation::Operation;
use super::schedule::aligned_len;
use crate::engine::Engine;
use crate::piece::Piece;
use crate::terms::Sink;

/// How far the stack can rise above its final height: by one value per level of the tree.
pub(super) const STACK_SLACK: usize = 64;

pub(super) struct Local<'a, T, O> {
    pub(super) ranges: &'a [Range<u64>],
    pub(super) len: usize,
    pub(super) op: &'a O,
    pub(super) engine: &'a Engine,
    pub(super) stack: &'a mut Vec<T>,
    /// Room for the values of one wave of tasks.
    #[cfg(feature = "rayon")]
    pub(super) wave: &'a mut Vec<Option<T>>,
}

impl<T: Copy + Send, O: Operation<T>> Sink<T> for Local<'_, T, O> {
    fn take(self, pieces: impl Iterator<Item: Piece<T>>) -> Result<()> {
        #[cfg(feature = "rayon")]
        if !self.engine.threads.is_serial() && self.len >= crate::Threads::MIN_TERMS {
            return self.take_on_threads(pieces);
        }
        let Self { ranges, len, op, stack, .. } = self;
        let backend = self.engine.backend;
        for_each_block::<MAX_BLOCK, _, _>(ranges, len, pieces, |block, carries| {
            push(stack, op, op.reduce_block(backend, block), carries);
        })
    }
}

#[cfg(feature = "rayon")]
impl<T: Copy + Send, O: Operation<T>> Local<'_, T, O> {
    #[inline(never)]
    fn take_on_threads<P: Piece<T>>(self, pieces: impl Iterator<Item = P>) -> Result<()> {
        use rayon::prelude::*;

        use crate::engine::Wave;

        /// The most terms in one thread's task.
        const TASK: usize = 1 << 14;

        let Self { ranges, len, op, engine, stack, wave: values } = self;
        let reduce =
            |task: &Option<(P, u32)>| task.map(|(block, _)| op.reduce_block(engine.backend, block));
        let mut run = |wave: &mut Wave<(P, u32)>| {
            let (tasks, worthwhile) = wave.take();
            values.clear();
            if worthwhile {
                engine.threads.install(|| tasks.par_iter().map(reduce).collect_into_vec(values));
            } else {
                values.extend(tasks.iter().map(reduce));
            }
            for (&value, &(_, carries)) in values.iter().flatten().zip(tasks.iter().flatten()) {
                push(stack, op, value, carries);
            }
        };
        let mut wave = Wave::new();
        for_each_block::<TASK, _, _>(ranges, len, pieces, |block, carries| {
            if wave.push((block, carries), block.len()) {
                run(&mut wave);
            }
        })?;
        run(&mut wave);
        Ok(())
    }
}

#[inline(always)]
fn push<T: Copy>(stack: &mut Vec<T>, op: &impl Operation<T>, value: T, carries: u32) {
    let kept = stack.len() - carries as usize;
    let value = stack[kept..].iter().rfold(value, |right, &left| op.combine(left, right));
    stack.truncate(kept);
    stack.push(value);
}

/// Visits each aligned block, with the number of left siblings in its range that it completes.
#[inline(always)]
fn for_each_block<const LONGEST: usize, T, P: Piece<T>>(
    ranges: &[Range<u64>],
    expected: usize,
    pieces: impl Iterator<Item = P>,
    mut visit: impl FnMut(P, u32),
) -> Result<()> {
    let mut ranges = ranges.iter();
    let (mut start, mut next, mut end) = (0, 0, 0);
    let mut given = 0usize;
    for mut piece in pieces {
        given = given.saturating_add(piece.len());
        while piece.len() > 0 {
            if next == end {
                let Some(range) = ranges.next() else { break };
                (start, next, end) = (range.start, range.start, range.end);
            }
            let len = aligned_len(next, (end - next).min(piece.len().min(LONGEST) as u64));
            next += len;
            let (block, rest) = piece.split_at(len as usize);
            visit(block, aligned_len(next, next - start).ilog2() - len.ilog2());
            piece = rest;
        }
    }
    if given == expected {
        return Ok(());
    }
    let message = format!("the input has {given} values, but the index map expects {expected}");
    Err(error(ErrorKind::Length, message))
}
