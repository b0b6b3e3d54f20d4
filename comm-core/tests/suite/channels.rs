//! Channels, on both back ends.

use comm_core::internal::channel::{Channel, Flow};
use comm_core::internal::progress::Site;
use comm_core::testing::Job;
use comm_core::{Communicator, ErrorKind};

use crate::{barrier, refused};

fn on_both_back_ends(ranks: usize, body: fn(&Communicator)) {
    for shared in ["1", "0"] {
        Job::on(ranks).env("COMM_SHARED_MEMORY", shared).run(body);
    }
}

/// Channels to all other ranks.
fn connect(world: &Communicator, capacity: usize) -> Vec<Channel> {
    let peers = (0..world.size()).filter(|&peer| peer != world.rank());
    Channel::connect(
        world,
        site(),
        Flow::Free,
        &peers.map(|peer| (peer, capacity)).collect::<Vec<_>>(),
    )
    .unwrap()
}

fn site() -> Site {
    Site::here("a test")
}

fn send(channel: &mut Channel, len: usize, byte: u8) {
    let fill = |out: &mut [u8]| {
        assert_eq!(out.as_ptr().addr() % 16, 0);
        out[..len].fill(byte);
        len
    };
    channel.send(site(), fill).unwrap();
}

fn expect(channel: &mut Channel, len: usize, byte: u8) {
    let check = |got: &[u8]| got.len() == len && got.iter().all(|&it| it == byte);
    assert!(channel.receive(site(), check).unwrap());
}

fn swap(channels: &mut [Channel], len: usize, byte: u8) {
    channels.iter_mut().for_each(|channel| send(channel, len, byte));
    channels.iter_mut().for_each(|channel| expect(channel, len, byte));
    channels.iter_mut().for_each(|channel| channel.flush(site()).unwrap());
}

fn shared(channels: &[Channel]) -> usize {
    channels.iter().filter(|channel| channel.is_shared()).count()
}

#[test]
fn a_fast_sender_waits_for_a_slow_reader() {
    on_both_back_ends(2, |world| {
        let channel = &mut connect(world, 100_000)[0];
        for round in 0..400 {
            let (len, byte) = (round * 7919 % 100_001, round as u8);
            if world.rank() == 0 {
                send(channel, len, byte);
            } else {
                std::thread::sleep(std::time::Duration::from_micros(50));
                expect(channel, len, byte);
            }
        }
    });
}

#[test]
fn a_dropped_end_delivers_what_it_sent_and_is_then_reported() {
    on_both_back_ends(2, |world| {
        let mut channel = connect(world, 100_000).remove(0);
        send(&mut channel, 100_000, 1);
        if world.rank() == 0 {
            expect(&mut channel, 100_000, 1);
            refused(channel.receive(site(), |_| ()), ErrorKind::PeerLeft, &["rank 1"]);
        }
        drop(channel);
        // The tag and the memory come back with nothing stale in them.
        (2..6).for_each(|byte| swap(&mut connect(world, 100_000), 10, byte));
        std::mem::forget(connect(world, 10));
    });
}

#[test]
fn shared_memory_is_bounded_and_reused() {
    Job::on(3).env("COMM_SHARED_MEMORY", "1").run(|world| {
        let nearby = world.node_size() - 1;
        let mut held: Vec<_> = (0..20).map(|_| connect(world, 1 << 20)).collect();
        assert_eq!((shared(&held[0]), shared(&held[19])), (nearby, 0));
        held.iter_mut().zip(0..).for_each(|(channels, byte)| swap(channels, 1 << 20, byte));
        held.rotate_left(world.rank() * 7);
        drop(held);
        for _ in 0..40 {
            barrier(world);
            assert_eq!(shared(&connect(world, 1 << 20)), nearby);
        }
    });
}

#[test]
fn the_user_sets_the_window_of_a_node() {
    // A channel takes twice its capacity at each end.
    for (window, fits) in [("0", None), ("2", Some(1 << 18)), ("200", Some(40 << 20))] {
        Job::on(2).env("COMM_SHARED_MEMORY", "1").env("COMM_SHARED_MEMORY_MIB", window).run(
            |world| {
                assert_eq!(world.uses_shared_memory(), fits.is_some());
                let nearby = fits.map_or(0, |_| world.node_size() - 1);
                let held = connect(world, fits.unwrap_or(8));
                assert_eq!(
                    (shared(&held), shared(&connect(world, fits.unwrap_or(8)))),
                    (nearby, 0)
                );
            },
        );
    }
}

#[test]
fn plans_are_built_after_uneven_drops() {
    on_both_back_ends(2, |world| {
        let mut held: Vec<_> = (0..300).map(|_| connect(world, 40_000)).collect();
        held.iter_mut().for_each(|channels| send(&mut channels[0], 40_000, 1));
        held.truncate(300 * world.rank());
        (0..300).for_each(|round| swap(&mut connect(world, 40_000), 40_000, round as u8));
        held.iter_mut().for_each(|channels| expect(&mut channels[0], 40_000, 1));
    });
}

#[test]
fn one_rank_without_shared_memory_turns_it_off_for_all() {
    let body = |world: &Communicator| {
        let mut channels = connect(world, 8);
        assert_eq!(shared(&channels), 0);
        assert!(!world.uses_shared_memory() || world.node_size() == 1);
        swap(&mut channels, 8, 1);
    };
    if comm_core::vendor() == comm_core::Vendor::OpenMpi {
        // With no component for it, `MPI_Win_allocate_shared` fails.
        Job::on(3).env("COMM_SHARED_MEMORY", "1").env("OMPI_MCA_osc", "^sm,ucx").run(body);
    }
    let main = || {
        crate::endings::set_on_rank_one("COMM_SHARED_MEMORY", "0");
        comm_core::run(|world| {
            body(world);
            Ok(())
        })
    };
    Job::on(3).env("COMM_SHARED_MEMORY", "1").launch(main, |report| assert!(report.success));
}

#[test]
fn a_buffer_beyond_memory_on_one_rank_is_an_error_on_all() {
    on_both_back_ends(3, |world| {
        let peers = [vec![], vec![(2, 8)], vec![(1, 1 << 60)]];
        let result = Channel::connect(world, site(), Flow::Free, &peers[world.rank()]);
        refused(result, ErrorKind::Limit, &["1152921504606846976"]);
        swap(&mut connect(world, 8), 8, 1);
    });
}

#[test]
fn paired_ends_swap_messages_whatever_their_capacities() {
    on_both_back_ends(2, |world| {
        for capacities in [[5000, 5000], [5000, 6000]] {
            let peers = [(1 - world.rank(), capacities[world.rank()])];
            let mut channels = Channel::connect(world, site(), Flow::Paired, &peers).unwrap();
            (0..=255).for_each(|byte| swap(&mut channels, usize::from(byte) * 7919 % 5001, byte));
        }
    });
}
