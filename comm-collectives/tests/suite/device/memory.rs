//! How much host memory the calls take.

use std::error::Error;
use std::time::Duration;

use comm_collectives::Communicator;
use comm_collectives::device::{DeviceBuffer, DeviceCalls};
use comm_collectives::op::Sum;
use comm_core::testing::{Job, on_ranks};

use super::{CHUNK, folded, input, ring};
use crate::heap::HELD;

/// A buffer of any length with no memory behind it. It gives a rank's `input`, and compares what it
/// gets with what is `wanted`. Both slices are a period longer than a chunk.
struct Generated<'a> {
    len: usize,
    input: &'a [u64],
    wanted: &'a [u64],
    written: usize,
}

impl DeviceBuffer for Generated<'_> {
    type Item = u64;

    fn len(&self) -> usize {
        self.len
    }

    fn copy_to_host(&self, start: usize, host: &mut [u64]) -> Result<(), Box<dyn Error>> {
        self.input.copy_to_host(start % 251, host)
    }

    fn copy_from_host(&mut self, start: usize, host: &[u64]) -> Result<(), Box<dyn Error>> {
        assert!(start == self.written && *host == self.wanted[start % 251..][..host.len()]);
        self.written += host.len();
        Ok(())
    }
}

/// Makes every kind of call on `len` elements, and returns by how much `gauge` has grown.
fn growth(world: &Communicator, len: usize, gauge: impl Fn() -> usize) -> usize {
    let (rank, [before, after], span) = (world.rank(), ring(world), CHUNK + 251);
    let [ours, first, theirs] = [rank, 0, before].map(|rank| input(rank, span));
    let sums = folded(world, span, u64::wrapping_add);
    let check = |wanted: &[u64], is_written: bool, call: &dyn Fn(&mut Generated<'_>)| {
        let mut buffer = Generated { len, input: &ours, wanted, written: 0 };
        call(&mut buffer);
        assert_eq!(buffer.written, if is_written { len } else { 0 });
    };
    let data = Generated { len, input: &ours, wanted: &[], written: 0 };
    let pass = |to, from, buffer: &mut Generated<'_>| {
        world.device_send_receive_into(Some(to), Some(from), 0, &data, buffer).unwrap();
    };

    HELD.set([0; 2]);
    let start = gauge();
    check(&sums, true, &|it| world.device_all_reduce_in_place(it, Sum).unwrap());
    check(&sums, rank == 1, &|it| world.device_reduce_into(1, &data, it, Sum).unwrap());
    check(&first, rank > 0, &|it| world.device_broadcast_in_place(0, it).unwrap());
    check(&theirs, true, &|it| pass(after, before, it));
    check(&ours, true, &|it| pass(rank, rank, it));
    match rank {
        0 => world.device_send(1, 0, &data).unwrap(),
        1 => check(&first, true, &|it| {
            assert_eq!(world.device_receive_into(0, 0, it).unwrap().len, len)
        }),
        _ => {}
    }
    gauge() - start
}

#[test]
fn the_heap_holds_a_few_chunks() {
    on_ranks([2], |world| {
        let bytes = growth(world, 24 * CHUNK + 1, || HELD.get()[1] as usize);
        assert!((1 << 20..12 << 20).contains(&bytes), "{bytes} bytes");
    });
}

/// The most memory that this process has had, MPI's included.
fn peak_resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
}

#[test]
#[ignore = "heavy: moves 5 GiB in each kind of call"]
fn so_does_the_process_for_several_gib() {
    Job::on(3).timeout(Duration::from_secs(600)).run(|world| {
        let bytes = growth(world, 5 * 1024 * CHUNK + 1, peak_resident_bytes);
        println!("rank {} grew by {} KiB", world.rank(), bytes >> 10);
        assert!(bytes < 32 << 20, "{bytes} bytes");
    });
}
