//! Deadlocks are reported with no setting: who waits for whom, in which call, at which line.

use comm_collectives::{AllReduce, Collectives, Order, op::Sum};
use comm_core::{Request, Select};
use comm_halo::{Communicator, Decomposition, Halo, Transport, Wrap::Periodic};
use comm_reproducible::{ExactSum, IndexMap, TreeReduce};

use crate::support::{Body, ending, failure, job, ring, shows};

/// The report must come once, fit a screen, and have all these parts.
#[track_caller]
fn reported(ranks: usize, body: Body, parts: &[&str]) {
    failure(ranks, body, |output| {
        assert_eq!(output.matches("error: deadlock").count(), 1, "{output}");
        let report = output.lines().skip_while(|line| !line.contains("error: deadlock")).skip(1);
        assert!(report.take_while(|line| line.starts_with("  ")).count() < 20, "{output}");
        shows(output, &["deadlock.rs:"]);
        shows(output, parts);
    });
}

fn line_of_cells(world: &Communicator) -> comm_core::Result<(Halo<f64, 1>, Vec<f64>)> {
    let halo =
        Halo::builder(&Decomposition::balanced(world, [200], [Periodic])?).width(1).build()?;
    let cells = halo.allocate(0.0)?;
    Ok((halo, cells))
}

#[test]
fn a_sum_on_one_rank_only() {
    let body: Body = |world| {
        let mut exact = ExactSum::new(world)?;
        if world.rank() == 0 {
            exact.sum(&[1.0_f64])?;
        }
        Ok(world.barrier()?)
    };
    reported(
        5,
        body,
        // Whom rank 0 waits for depends on the nodes.
        &["rank 0 waits for rank ", " in exact sum at ", "ranks 1-4 wait", "in barrier at "],
    );
}

#[test]
fn a_skipped_halo_exchange() {
    let body: Body = |world| {
        let (mut halo, mut cells) = line_of_cells(world)?;
        if world.rank() != 2 {
            halo.exchange(&mut cells)?;
        }
        Ok(world.barrier()?)
    };
    reported(5, body, &["ranks 1, 3 wait for rank 2 in halo exchange at ", "ranks 0, 2, 4 wait"]);
}

#[test]
fn a_wrong_length_behind_all_ok() {
    let body: Body = |world| {
        let (mut halo, mut cells) = line_of_cells(world)?;
        cells.resize(cells.len() + usize::from(world.rank() == 1), 0.0);
        Ok(world.all_ok(halo.exchange(&mut cells))?)
    };
    let parts =
        ["ranks 0, 2 wait for rank 1 in halo exchange", "in all_ok", "rank 1 came with the error"];
    reported(3, body, &parts);
}

const RECEIVE_FIRST: Body = |world| {
    let (left, right) = ring(world);
    world.receive::<u8>(left, 0)?;
    Ok(world.send(right, 0, &1_u8)?)
};

#[test]
fn a_ring_where_all_receive_first() {
    reported(1, RECEIVE_FIRST, &["rank 0 waits for rank 0 in receive at "]);
    reported(11, RECEIVE_FIRST, &["ranks 0-10 wait in receive at ", "each rank r for rank r - 1"]);
}

#[test]
#[ignore = "heavy: 64 ranks"]
fn a_ring_of_64() {
    reported(64, RECEIVE_FIRST, &["ranks 0-63 wait in receive at "]);
}

#[test]
fn a_ring_where_all_send_first() {
    let body: Body = |world| {
        let (left, right) = ring(world);
        // Stuck messages, ahead of the long one and beside it.
        for tag in [0, 0, 1, 2] {
            world.send(right, tag, &1_u8)?;
        }
        world.send(right, 0, &vec![0_u8; 2 << 20])?;
        Ok(world.receive::<u8>(left, 0).map(drop)?)
    };
    reported(
        3,
        body,
        &["ranks 0-2 wait in send at ", "each rank r for rank r + 1", "has not received"],
    );
}

#[test]
fn a_receive_with_the_wrong_tag() {
    let body: Body = |world| {
        let backwards = world.split(Some(0), world.size() - world.rank())?.expect("a color");
        if world.rank() == 0 {
            backwards.send(0, 4, &1_u8)?;
        } else if world.rank() == 2 {
            let mut requests = vec![backwards.start_receive_into(2, 5, vec![0_u8])?];
            requests.push(backwards.start_receive(2, 6)?);
            Request::wait_any(&mut requests)?;
        }
        Ok(())
    };
    let parts = [
        "rank 2 waits for rank 0 in Request::wait_any",
        "a message from rank 0 with tag 4",
        "in the end of `run`",
    ];
    reported(3, body, &parts);
}

#[test]
fn mismatched_partners_after_messages_that_were_too_long() {
    let body: Body = |world| {
        // Some transports forget the tag of such a message.
        let short = world.start_receive_into(Select::Any, Select::Any, vec![0_u8])?;
        world.send(ring(world).1, 5, &1_u64)?;
        assert!(short.wait().is_err());
        match world.rank() {
            rank @ 0..2 => drop(world.receive::<u8>(ring(world).0 + rank * 2, 5)?),
            rank => drop(world.send_receive_in_place(None, Some(rank - 2), 5, &mut 1_u8)?),
        }
        Ok(())
    };
    let parts =
        ["ranks 2-3 wait in send_receive_in_place at ", "rank 2 for rank 0, rank 3 for rank 1"];
    reported(4, body, &parts);
}

#[test]
fn thirty_two_thousand_unreceived_tags_are_reported_within_ten_seconds() {
    let body: Body = |world| {
        if world.rank() == 1 {
            (0..32_000).try_for_each(|tag| world.send(0, tag, &1_u8))?;
        }
        // The ten seconds start once nothing is under way. MPICH 5 takes most of them to deliver
        // so many messages to a rank that probes.
        world.barrier()?;
        Ok(world.receive::<u8>(1 - world.rank(), 32_000).map(drop)?)
    };
    ending(job(2).env("COMM_TIMEOUT", "10"), false, body, |output| {
        shows(output, &["error: deadlock", "rank 0 has not received a message from rank 1"]);
    });
}

#[test]
fn a_receive_from_a_rank_that_dropped_the_communicator() {
    let body: Body = |world| {
        let copy = world.duplicate()?;
        if world.rank() == 0 {
            copy.receive_into(1, 0, &mut 0_u8)?;
        }
        Ok(())
    };
    reported(
        2,
        body,
        &["rank 0 waits for rank 1 in receive_into", "rank 1 waits for rank 0 in the end"],
    );
}

#[test]
fn plans_run_in_opposite_orders_though_other_code_has_the_handle() {
    let body: Body = |world| {
        world.as_raw();
        let new = || AllReduce::<f64>::new(world, 50_000, Sum, Order::Tree);
        let mut plans = [new()?, new()?];
        plans[0].run(50_000)?;
        drop(new()?);
        plans[world.rank()].run(1)?;
        Ok(plans[1 - world.rank()].run(1).map(drop)?)
    };
    reported(2, body, &["ranks 0-1 wait in AllReduce::run"]);
}

#[test]
fn a_plan_whose_peer_has_left_hides_no_later_deadlock() {
    let body: Body = |world| {
        let tiles = Decomposition::balanced(world, [200], [Periodic])?;
        let mut halo = Halo::builder(&tiles).width(1).transport(Transport::Datatypes).build()?;
        let mut cells = halo.allocate(0.0)?;
        halo.exchange(&mut cells)?;
        let mut halo = (world.rank() == 1).then_some(halo);
        assert!(halo.as_mut().is_none_or(|halo| halo.exchange(&mut cells).is_err()));
        RECEIVE_FIRST(world)
    };
    reported(2, body, &["ranks 0-1 wait in receive"]);
}

#[test]
fn a_batch_with_a_borrowed_closure_advances_only_in_its_own_calls() {
    let body: Body = |world| {
        let mut tree = TreeReduce::new(&IndexMap::from_local_len(world, 1)?)?;
        // The others start once rank 0 has, which they need to pass their values on.
        if world.rank() > 0 {
            world.receive::<u8>(0, 0)?;
        }
        let pending = tree.batch_with(u64::max).reduce(&[1_u64]).start()?;
        if world.rank() == 0 {
            (1..3).try_for_each(|to| world.send(to, 0, &1_u8))?;
            world.receive::<u8>(1, 0)?;
        } else {
            pending.finish()?;
            world.send(0, 0, &1_u8)?;
        }
        Ok(())
    };
    reported(3, body, &["rank 0 waits for rank 1 in receive", "in tree reduction"]);
}
