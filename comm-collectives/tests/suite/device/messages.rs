//! Sends and receives: their order, their checks, and that they meet no other message.

use comm_collectives::device::DeviceCalls;
use comm_collectives::{Collectives, Communicator, ErrorKind::*};
use comm_core::Select::{self, Any};
use comm_core::testing::on_ranks;

use super::{CHUNK, Device, failed, input, ring};

/// Empty, in the opening or just not, and around the ends of chunks.
const LENGTHS: [usize; 8] = [0, 1, 2048, 2049, CHUNK, CHUNK + 1, 2 * CHUNK, 3 * CHUNK + 5];

/// Receives into a longer buffer what must be the `input` of `seed`. Returns its sender and tag.
#[track_caller]
fn expect(
    comm: &Communicator,
    from: impl Into<Select<usize>>,
    tag: impl Into<Select<u32>>,
    (seed, len): (usize, usize),
) -> (usize, u32) {
    let mut buffer = Device::of(&vec![9; len + 2]);
    let envelope = comm.device_receive_into(from, tag, &mut buffer).unwrap();
    assert_eq!(envelope.len, len);
    assert!(buffer.values[..len] == input(seed, len) && buffer.values[len..] == [9, 9]);
    (envelope.peer, envelope.tag)
}

#[test]
fn rings_and_shifts_with_other_lengths_each_way() {
    on_ranks([1, 2, 3], |world| {
        let (rank, [before, after]) = (world.rank(), ring(world));
        for turn in 0..LENGTHS.len() {
            let len = |rank: usize| LENGTHS[(turn + 3 * rank) % LENGTHS.len()];
            let data = Device::of(&input(rank, len(rank)));
            for is_ring in [true, false] {
                let to = (is_ring || after > rank).then_some(after);
                let from = (is_ring || before < rank).then_some(before);
                let mut buffer = Device::of(&vec![9; len(before)]);
                let envelope = world.device_send_receive_into(to, from, 4, &data, &mut buffer);
                let envelope = envelope.unwrap().map(|it| (it.peer, it.tag, it.len));
                assert_eq!(envelope, from.map(|from| (from, 4, len(from))));
                let wanted = from.map_or(vec![9; len(before)], |from| input(from, len(from)));
                assert!(buffer.values == wanted, "{turn}");
            }

            // A message to this rank itself waits for its receive, and is not overtaken.
            world.device_send(rank, 4, &data).unwrap();
            let (next, mut buffer) = (Device::of(&input(8, 3)), Device::of(&vec![9; len(rank)]));
            world.device_send_receive_into(Some(rank), Some(rank), 4, &next, &mut buffer).unwrap();
            assert!(buffer.values == data.values);
            assert_eq!(expect(world, Any, Any, (8, 3)), (rank, 4));
        }
    });
}

#[test]
fn a_receive_gets_only_what_it_selects() {
    on_ranks([3], |world| {
        let (rank, twin) = (world.rank(), world.duplicate().unwrap());
        let reversed = world.split(Some(0), 2 - rank).unwrap().unwrap();
        let send = |comm: &Communicator, to, tag, (seed, len)| {
            comm.device_send(to, tag, &Device::of(&input(seed, len))).unwrap();
        };
        let mut spy = world.start_receive::<u8>(Any, Any).unwrap();
        if rank == 0 {
            send(&twin, 2, 1, (10, 5));
            send(world, 2, 1, (11, 5));
            send(world, 2, 1, (12, 2048));
            send(world, 2, 32_767, (13, 0));
            send(&reversed, 0, 1, (14, CHUNK + 1));
        } else if rank == 1 {
            // This long one is announced while its receiver takes others from any rank.
            send(&twin, 2, 2, (15, 2 * CHUNK + 1));
        } else {
            assert_eq!(expect(&reversed, Any, Any, (14, CHUNK + 1)), (2, 1));
            assert_eq!(twin.try_probe::<u8>(Any, Any).unwrap(), None);
            assert_eq!(expect(world, Any, 32_767, (13, 0)), (0, 32_767));
            assert_eq!(expect(world, 0, Any, (11, 5)), (0, 1));
            assert_eq!(expect(world, 0, 1, (12, 2048)), (0, 1));
            assert_eq!(expect(&twin, 1, Any, (15, 2 * CHUNK + 1)), (1, 2));
            assert_eq!(expect(&twin, Any, Any, (10, 5)), (0, 1));
        }
        assert!(!spy.test());
        drop(spy);
        world.barrier().unwrap();

        // A host message of the same tag is left alone, and long ones from two ranks do not mix.
        if rank < 2 {
            world.send(2, 1, &7_u8).unwrap();
            send(world, 2, 1, (rank, 3 * CHUNK));
        } else {
            let mut buffer = Device::of(&vec![9; 3 * CHUNK]);
            let first = world.device_receive_into(Any, 1, &mut buffer).unwrap().peer;
            assert!(buffer.values == input(first, 3 * CHUNK));
            expect(world, Any, 1, (1 - first, 3 * CHUNK));
            assert_eq!([0, 1].map(|from| world.receive::<u8>(from, 1).unwrap().data), [[7], [7]]);
        }
    });
}

#[test]
fn a_message_that_does_not_fit_is_discarded() {
    on_ranks([1, 3], |world| {
        let (rank, [before, after]) = (world.rank(), ring(world));
        let (to, from) = (Some(after), Some(before));
        for len in [1, 2049, 2 * CHUNK + 1] {
            let data = Device::of(&input(rank, len));
            let mut short = Device::of(&vec![9; len - 1]);
            let text =
                format!("rank {before} sent {len} elements, but the buffer holds {}", len - 1);
            let result = world.device_send_receive_into(to, from, 0, &data, &mut short);
            failed(result, Length, &[&text, "messages.rs:"]);
            assert!(short.values == vec![9; len - 1]);

            let mut floats = vec![0.5_f64; len];
            let result = world.device_send_receive_into(to, from, 0, &data, &mut floats);
            failed(result, InvalidData, &["elements of 8 bytes that are not f64"]);
            assert!(floats == vec![0.5; len]);

            let mut buffer = Device::of(&vec![9; len]);
            world.device_send_receive_into(to, from, 0, &data, &mut buffer).unwrap();
            assert!(buffer.values == input(before, len));
        }

        let mut data = Device::of(&[1]);
        failed(world.device_send(3, 0, &data), InvalidArgument, &["no rank 3"]);
        failed(world.device_send(0, 32_768, &data), InvalidArgument, &["32768"]);
        failed(world.device_receive_into(3, 0, &mut data), InvalidArgument, &["no rank 3"]);
        failed(world.device_receive_into(0, 32_768, &mut data), InvalidArgument, &["32768"]);
    });
}
