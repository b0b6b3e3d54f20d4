//! Non-blocking sends and receives.

use comm_core::testing::on_ranks;
use comm_core::{Request, Select};

use crate::{barrier, pattern, ring};

const LONG: usize = 1 << 18;

#[test]
fn every_rank_hears_from_every_rank() {
    on_ranks([1, 2, 5], |world| {
        for len in [0, 3, LONG] {
            let ranks = || 0..world.size();
            let receives = ranks().map(|from| world.start_receive(from, 1).unwrap());
            let send = |to| world.start_send(to, 1, pattern(world.rank(), len)).unwrap();
            let messages = Request::wait_all(receives.chain(ranks().map(send))).unwrap();
            let (received, sent) = messages.split_at(world.size());
            for rank in ranks() {
                assert!(received[rank].peer == rank && received[rank].data == pattern(rank, len));
                assert!(sent[rank].peer == rank && sent[rank].data == pattern(world.rank(), len));
            }
        }
    });
}

#[test]
fn wait_any_returns_the_one_that_is_ready() {
    on_ranks([2], |world| {
        if world.rank() == 1 {
            for tag in [2, 0, 1] {
                world.send(0, tag, &tag).unwrap();
                barrier(world);
            }
            return;
        }
        let mut requests: Vec<Request<u32>> =
            (0..3).map(|tag| world.start_receive(1, tag).unwrap()).collect();
        for (index, tag) in [(2, 2), (0, 0), (0, 1)] {
            let (at, message) = Request::wait_any(&mut requests).unwrap().unwrap();
            assert_eq!((at, message.data), (index, vec![tag]));
            barrier(world);
        }
        assert_eq!(Request::wait_any(&mut requests), Ok(None));
    });
}

#[test]
fn messages_go_to_receives_in_posting_order() {
    on_ranks([2], |world| {
        for round in (0..900_u32).step_by(3) {
            if world.rank() == 1 {
                barrier(world);
                (round..round + 3).for_each(|value| world.send(0, 6, &value).unwrap());
                continue;
            }
            let first = world.start_receive::<u32>(Select::Any, Select::Any).unwrap();
            let second = world.start_receive::<u32>(1, 6).unwrap();
            barrier(world);
            assert_eq!(world.receive::<u32>(1, 6).unwrap().data, [round + 2]);
            assert_eq!(second.wait().unwrap().data, [round + 1]);
            assert_eq!(first.wait().unwrap().data, [round]);
        }
    });
}

#[test]
fn long_messages_advance_while_their_rank_waits_for_something_else() {
    on_ranks([2], |world| {
        if world.rank() == 0 {
            let receive = world.start_receive::<u32>(1, 0).unwrap();
            let send = world.start_send(1, 0, pattern(0, LONG)).unwrap();
            barrier(world);
            assert!(Request::wait_all([receive, send]).unwrap()[0].data == pattern(1, LONG));
        } else {
            world.send(0, 0, &pattern(1, LONG)).unwrap();
            assert!(world.receive::<u32>(0, 0).unwrap().data == pattern(0, LONG));
            barrier(world);
        }
    });
}

#[test]
fn dropped_and_forgotten_requests_are_harmless() {
    on_ranks([1, 3], |world| {
        let (left, right) = ring(world);
        drop(world.start_receive::<u32>(left, 0).unwrap());
        drop(world.start_send(right, 0, pattern(1, LONG)).unwrap());
        std::mem::forget(world.start_send(right, 0, pattern(2, LONG)).unwrap());
        // Takes over any memory that was wrongly freed.
        let litter = std::hint::black_box(vec![vec![0_u32; LONG]; 4]);
        for seed in [1, 2] {
            assert!(world.receive::<u32>(left, 0).unwrap().data == pattern(seed, LONG));
        }

        std::mem::forget(world.start_receive::<u32>(left, 1).unwrap());
        let matched = world.start_receive::<u32>(left, 1).unwrap();
        for seed in 3..6 {
            drop(world.start_send(right, 1, pattern(seed, LONG)).unwrap());
        }
        world.probe::<u32>(left, 1).unwrap();
        drop(matched);
        assert!(world.receive::<u32>(left, 1).unwrap().data == pattern(5, LONG));
        assert!(litter.iter().flatten().all(|&value| value == 0));

        // Nobody receives this one, and the job still ends.
        drop(world.start_send(right, 2, pattern(6, LONG)).unwrap());
    });
}

#[test]
fn a_dropped_request_may_hold_the_last_handle_when_mpi_ends() {
    on_ranks([1, 2], |world| {
        // Rank 0 comes last, so that it never waits long enough to look at what it dropped.
        let copy = world.duplicate().unwrap();
        if world.rank() == 0 {
            std::thread::sleep(std::time::Duration::from_millis(200));
            drop(copy.start_send(world.size() - 1, 0, pattern(1, LONG)).unwrap());
        }
        if world.rank() == world.size() - 1 {
            assert_eq!(copy.probe::<u32>(0, 0).unwrap().len, LONG);
            let mut matched = copy.start_receive::<u32>(0, 0).unwrap();
            matched.test();
        }
    });
}
