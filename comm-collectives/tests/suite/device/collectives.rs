//! The collective calls against a serial fold, and their checks.

use comm_collectives::device::{DeviceBuffer, DeviceCalls};
use comm_collectives::op::{Located, LogicalXor, Min, MinLoc, Named, Op, Sum};
use comm_collectives::{Collectives, Communicator, ErrorKind::*};
use comm_core::testing::on_ranks;

use super::{CHUNK, Device, failed, folded, input};
use crate::{compose, refused};

fn reductions(
    world: &Communicator,
    len: usize,
    op: impl Op<u64> + Copy,
    model: fn(u64, u64) -> u64,
) {
    let (ours, wanted) = (input(world.rank(), len), folded(world, len, model));
    let root = len % world.size();
    let is_root = world.rank() == root;

    let (mut data, mut output) = (Device::of(&ours), Device::of(&vec![9; len]));
    world.device_all_reduce_into(&data, &mut output, op).unwrap();
    assert!(output.values == wanted && data.values == ours, "{len}");

    // Only the root needs an output.
    let mut output = Device::of(&vec![9; if is_root { len } else { 1 }]);
    world.device_reduce_into(root, &data, &mut output, op).unwrap();
    assert!(output.values == if is_root { &wanted[..] } else { &[9] }, "{len}");

    world.device_reduce_in_place(root, &mut data, op).unwrap();
    assert!(data.values == *if is_root { &wanted } else { &ours }, "{len}");

    // Some ranks have no device.
    let (mut device, mut host) = (Device::of(&ours), ours);
    let either: &mut dyn DeviceBuffer<Item = u64> =
        if world.rank() % 2 == 1 { &mut host } else { &mut device };
    world.device_all_reduce_in_place(either, op).unwrap();
    assert!(wanted == if world.rank() % 2 == 1 { host } else { device.values }, "{len}");
}

#[test]
fn results_equal_a_serial_fold() {
    on_ranks([1, 2, 5], |world| {
        // The last chunk is full, long, or short enough for the agreement round.
        for len in [0, 1, 128, 129, 5003, CHUNK, CHUNK + 3, 2 * CHUNK + 4001] {
            reductions(world, len, compose, compose);
            reductions(world, len, "sum".parse::<Named>().unwrap(), u64::wrapping_add);

            let root = (len + 1) % world.size();
            let mut data = Device::of(&input(world.rank(), len));
            world.device_broadcast_in_place(root, &mut data).unwrap();
            assert!(data.values == input(root, len), "{len}");
        }
        reductions(world, 5003, "min".parse::<Named>().unwrap(), u64::min);
    });
}

#[test]
fn elements_keep_the_rules_of_the_host_calls() {
    on_ranks([3], |world| {
        let rank = world.rank();
        let mut floats = [[0.0, 1.0], [-0.0, f64::NAN], [0.0, -5.0]][rank].repeat(500);
        world.device_reduce_in_place(1, &mut floats, Min).unwrap();
        let is_right = |it: &[f64]| it[0].to_bits() == (-0.0_f64).to_bits() && it[1].is_nan();
        assert!(rank != 1 || floats.chunks(2).all(is_right));

        // The staging memory now holds bytes that are no `bool`.
        let flags: Vec<bool> = (0..3000).map(|index| index >> rank & 1 == 1).collect();
        let mut odd = vec![false; 3000];
        world.device_reduce_into(1, &flags, &mut odd, LogicalXor).unwrap();
        assert!(rank != 1 || (0..3000_usize).all(|i| odd[i] == ((i % 8).count_ones() % 2 == 1)));

        // No chunk ends with one of these 12-byte elements.
        let located = |rank: usize, i: usize| Located::new(((i + rank) % 3) as i32, rank as u64);
        let mut least: Vec<_> = (0..90_000).map(|index| located(rank, index)).collect();
        world.device_all_reduce_in_place(&mut least, MinLoc).unwrap();
        assert!((0..90_000).all(|index| least[index] == located((3 - index % 3) % 3, index)));
    });
}

#[test]
fn mistakes_are_the_same_error_everywhere() {
    on_ranks([3], |world| {
        let odd = world.rank() == 1;
        for len in [0, 4, CHUNK + 1] {
            let ours = input(world.rank(), len);
            let (mut data, mut output) = (Device::of(&ours), Device::of(&ours));
            let mut longer = Device::of(&input(0, len + usize::from(odd)));
            let counts = [&format!("count: {len}")[..], &format!("count: {}", len + 1)];

            let result = world.device_all_reduce_in_place(&mut longer, Sum);
            refused(world, result, Disagreement, &counts);
            refused(world, world.device_broadcast_in_place(0, &mut longer), Disagreement, &counts);
            let result = world.device_all_reduce_into(&data, &mut longer, Sum);
            refused(world, result, Disagreement, &[&format!("output: {}", len + 1)]);
            let result = world.device_reduce_into(1, &data, &mut longer, Sum);
            refused(
                world,
                result,
                Length,
                &[&format!("holds {} elements, but gets {len}", len + 1)],
            );
            assert!(longer.values == input(0, len + usize::from(odd)));

            let result = world.device_reduce_into(usize::from(odd), &data, &mut output, Sum);
            refused(world, result, Disagreement, &["root: 0", "root: 1", "collectives.rs:"]);
            let result = world.device_reduce_in_place(3, &mut data, Sum);
            refused(world, result, InvalidArgument, &["no rank 3"]);
            let result = world.device_broadcast_in_place(3, &mut data);
            refused(world, result, InvalidArgument, &["no rank 3"]);

            let named = |name: &str| name.parse::<Named>().unwrap();
            let op = named(if odd { "max" } else { "sum" });
            let result = world.device_all_reduce_in_place(&mut data, op);
            refused(world, result, Disagreement, &["op: sum", "op: max"]);
            let result = world.device_reduce_in_place(0, &mut data, named("minloc"));
            refused(world, result, InvalidArgument, &["minloc is not an operation on u64"]);

            let result = match odd {
                true => world.device_broadcast_in_place(0, &mut vec![0.0_f64; len]),
                false => world.device_broadcast_in_place(0, &mut data),
            };
            refused(world, result, Disagreement, &["element: u64", "element: f64"]);
            let result = match odd {
                true => world.all_reduce_in_place(&mut output.values, Sum),
                false => world.device_all_reduce_in_place(&mut data, Sum),
            };
            let calls = ["called all_reduce_in_place", "called device_all_reduce_in_place"];
            refused(world, result, Disagreement, &calls);
            assert!(data.values == ours && output.values == ours);
        }

        let mut vast = Vec::<[u64; CHUNK + 1]>::new();
        let limit = ["at most 1048576 bytes, not 1048584"];
        refused(world, world.device_broadcast_in_place(0, &mut vast), Limit, &limit);
        failed(world.device_send(0, 0, &vast), Limit, &limit);
        assert!([1_u8, 2].copy_to_host(1, &mut [0, 0]).is_err());
        assert!([1_u8, 2].copy_from_host(usize::MAX, &[0]).is_err());
    });
}
