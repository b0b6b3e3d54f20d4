//! Counts, offsets and totals beyond an `int`.

use comm_collectives::op::Sum;
use comm_collectives::{Collectives, Ragged};
use comm_core::testing::{Job, on_ranks};

use crate::model::{Case, check};

#[test]
fn a_lowered_limit_reaches_the_large_paths() {
    on_ranks([1, 2, 5], |world| {
        // SAFETY: every rank does this here.
        unsafe { comm_core::internal::sys::set_chunk_limit(2001) };
        // Under the limit, over it in total only, and over it in each block.
        for (seed, len) in (0..).zip([3, 60, 200, 250, 251, 2000]) {
            check(world, Case { seed, root: len % world.size(), len });
        }
    });
}

#[test]
#[ignore = "heavy: needs about 14 GiB of memory"]
fn more_than_an_int_of_bytes() {
    const LEN: usize = (1 << 31) + 5;
    let byte = |i: usize| (i % 251) as u8;
    let is = |values: &[u8], wanted: &dyn Fn(usize) -> u8| {
        let period: Vec<u8> = (0..251 * 4096).map(wanted).collect();
        values.len() == LEN
            && values.chunks(period.len()).all(|chunk| chunk == &period[..chunk.len()])
    };
    Job::on(2).timeout(std::time::Duration::from_secs(600)).run(|world| {
        let first = world.rank() == 0;
        let source: Vec<u8> = (0..if first { LEN } else { 0 }).map(byte).collect();
        let mut data = world.broadcast(0, &source).unwrap();
        drop(source);
        assert!(is(&data, &byte));

        // The second block starts beyond an `int`.
        let ours = if first { &data[..] } else { &[1, 2, 3] };
        let all = world.all_gather_ragged(ours).unwrap();
        assert!(is(&all[0], &byte) && all[1] == [1, 2, 3]);
        assert!(world.scatter_ragged(1, &all).unwrap() == ours);
        let swapped: Ragged<u8> = if first {
            world.all_to_all_ragged(&all)
        } else {
            world.all_to_all_ragged(&Ragged::from_counts(vec![9], &[1, 0]).unwrap())
        }
        .unwrap();
        assert!(if first {
            is(&swapped[0], &byte) && swapped[1] == [9]
        } else {
            swapped.flat() == [1, 2, 3]
        });
        drop((all, swapped));

        let both = world.gather(1, &data).unwrap().unwrap_or_default();
        assert!(first || (is(&both[..LEN], &byte) && is(&both[LEN..], &byte)));
        assert!(is(&world.scatter(1, &both).unwrap(), &byte));
        drop(both);

        world.all_reduce_in_place(&mut data, Sum).unwrap();
        assert!(is(&data, &|i| byte(i).wrapping_mul(2)));
    });
}
