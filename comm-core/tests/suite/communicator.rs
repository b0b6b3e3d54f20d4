//! Ranks, nodes, duplicates and splits.

use std::sync::atomic::{AtomicBool, Ordering};

use comm_core::Result;
use comm_core::testing::on_ranks;
use comm_core::{ErrorKind, Select, Vendor};
use mpi::traits::Communicator as _;
use rayon::prelude::*;

use crate::{barrier, refused, ring};

#[test]
fn facts_match_mpi() {
    on_ranks([1, 3], |world| {
        let raw = mpi::topology::SimpleCommunicator::world();
        assert_eq!((world.rank(), world.size()), (raw.rank() as usize, raw.size() as usize));
        let shared = raw.split_shared(0);
        let on_node = (shared.rank() as usize, shared.size() as usize);
        assert_eq!((world.node_rank(), world.node_size()), on_node);
        let node = world.node().unwrap();
        assert_eq!((node.rank(), node.size()), on_node);
        assert_eq!((node.node_rank(), node.node_size()), on_node);

        let (major, minor) = mpi::environment::version();
        assert_eq!(comm_core::standard_version(), (major as u32, minor as u32));
        let handles_are_integers = size_of::<mpi::ffi::MPI_Comm>() == 4;
        assert_eq!(
            comm_core::vendor(),
            if handles_are_integers { Vendor::Mpich } else { Vendor::OpenMpi }
        );
        assert!(comm_core::library_version().contains(|c: char| c.is_ascii_digit()));

        let before = comm_core::wall_time();
        std::thread::sleep(std::time::Duration::from_millis(5));
        assert!(comm_core::wall_time() - before >= 0.005);
    });
}

#[test]
fn split_orders_by_key_and_lets_ranks_opt_out() {
    on_ranks([1, 2, 5], |world| {
        let color = |rank: usize| (rank != 1).then_some(rank % 2);
        let part = world.split(color(world.rank()), 100 - world.rank()).unwrap();
        assert_eq!(part.is_none(), world.rank() == 1);
        if let Some(part) = part {
            let same = |&rank: &usize| color(rank) == color(world.rank());
            let members: Vec<usize> = (0..world.size()).rev().filter(same).collect();
            assert_eq!((members[part.rank()], members.len()), (world.rank(), part.size()));

            let part = part.duplicate().unwrap();
            let ((left, right), mut token) = (ring(&part), world.rank());
            part.send_receive_in_place(Some(right), Some(left), 0, &mut token).unwrap();
            assert_eq!(token, members[left]);
        }

        let last = world.size() - 1;
        let too_large = world.split(Some(0), if world.rank() == last { 1 << 31 } else { 0 });
        refused(too_large, ErrorKind::Limit, &["2147483648", &format!("rank {last}")]);
    });
}

#[test]
fn traffic_stays_on_its_own_communicator() {
    on_ranks([3], |world| {
        let mut wildcard = world.start_receive::<u8>(Select::Any, Select::Any).unwrap();
        let (copy, (left, right)) = (world.duplicate().unwrap(), ring(world));
        copy.send(right, 0, &7_u8).unwrap();
        assert_eq!(copy.receive::<u8>(left, 0).unwrap().data, [7]);
        assert!(!wildcard.test());
        barrier(world);
        world.send(right, 5, &9_u8).unwrap();
        assert_eq!(wildcard.wait().unwrap().data, [9]);

        let mixed = if world.rank() == 2 { world.node() } else { world.duplicate() };
        refused(mixed, ErrorKind::Disagreement, &["rank 0 called duplicate", "rank 2 called node"]);
    });
}

#[test]
fn rayon_works_while_a_receive_is_in_flight() {
    on_ranks([2], |world| {
        let ((left, right), received) = (ring(world), &AtomicBool::new(false));
        let receive = world.start_receive_into(left, 0, vec![0_u64; 100_000]).unwrap();
        let (started, has_started) = std::sync::mpsc::channel();
        rayon::in_place_scope(|threads| {
            // The pool works from before the message is sent until after it has come.
            threads.spawn(move |_| {
                started.send(()).unwrap();
                while !received.load(Ordering::SeqCst) {
                    assert_eq!((0..1000_u64).into_par_iter().sum::<u64>(), 499_500);
                    std::thread::yield_now();
                }
            });
            has_started.recv().unwrap();
            barrier(world);
            world.send(right, 0, &vec![3_u64; 100_000]).unwrap();
            let values = receive.wait().unwrap().data;
            received.store(true, Ordering::SeqCst);
            assert_eq!(values.par_iter().sum::<u64>(), 300_000);
        });
    });
}

#[test]
fn a_late_message_on_a_dropped_communicator_reaches_no_other() {
    on_ranks([2, 3], |world| {
        let alone = world.split(Some(world.rank()), 0)?.unwrap();
        let pair = world.split((world.rank() != 1).then_some(0), 0)?;
        for parent in [Some(&alone), pair.as_ref(), Some(world)] {
            let old = world.duplicate()?;
            let old = (world.rank() == 1).then_some(old);
            let new =
                parent.map(|parent| (0..3).map(|_| parent.duplicate()).collect::<Result<Vec<_>>>());
            if let Some(old) = old {
                std::thread::sleep(std::time::Duration::from_millis(300));
                old.send(0, 0, &7_u64)?;
            }
            barrier(world);
            let later = world.duplicate()?;
            for comm in new.transpose()?.iter().flatten().chain([&later]) {
                assert!(
                    (0..100).all(|_| comm.try_probe::<u8>(Select::Any, Select::Any) == Ok(None))
                );
            }
        }
        Ok(())
    });
}

#[test]
fn dropped_communicators_go_back_to_mpi() {
    on_ranks([2], |world| {
        // More than MPICH can hold, each made from the last, with messages on it.
        let mut comm = world.duplicate()?;
        for round in 0..2100 {
            comm = comm.duplicate()?;
            if round % 2 == 0 {
                comm.as_raw();
            }
            let other = 1 - comm.rank();
            drop(comm.start_send(other, 0, vec![1_u8])?);
            comm.receive::<u8>(other, 0)?;
        }
        Ok(())
    });
}

#[test]
fn a_message_that_nobody_received_never_reaches_a_later_communicator() {
    on_ranks([2], |world| {
        for round in 0..20_u32 {
            let copy = world.duplicate().unwrap();
            if world.rank() == 0 {
                copy.send(1, 0, &round).unwrap();
                // By now the receiver has dropped its handle.
                std::thread::sleep(std::time::Duration::from_millis(2));
                copy.send(1, 0, &u32::MAX).unwrap();
            } else {
                assert_eq!(copy.receive::<u32>(0, 0).unwrap().data, [round]);
            }
        }
    });
}
