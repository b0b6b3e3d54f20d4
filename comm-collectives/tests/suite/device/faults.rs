//! Copies that fail or panic on one rank.

use std::error::Error;

use comm_collectives::device::{DeviceBuffer, DeviceCalls};
use comm_collectives::op::Sum;
use comm_collectives::{Communicator, ErrorKind, Result};
use comm_core::testing::on_ranks;

use super::{CHUNK, Device, Direction, Fault, failed, folded, input, ring};
use crate::refused;

/// A length, a fault, and what the error says of it.
fn cases() -> Vec<(usize, Fault, String)> {
    // These panics are meant, so they are not printed.
    let others = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload().downcast_ref() != Some(&"the bus is on fire") {
            others(panic);
        }
    }));
    let mut cases = Vec::new();
    let long = 2 * CHUNK + 500;
    for (len, at) in [(3, 0), (long, 0), (long, CHUNK), (long, 2 * CHUNK)] {
        for (direction, way) in [(Direction::Out, "from"), (Direction::In, "to")] {
            for (panics, how) in [(false, "failed"), (true, "panicked")] {
                let end = len.min(at + CHUNK);
                let text =
                    format!("elements {at}..{end} {way} the device {how}: the bus is on fire");
                cases.push((len, Fault { direction, at, panics }, text));
            }
        }
    }
    cases
}

fn device(world: &Communicator, len: usize, fault: Fault) -> Device {
    Device { values: input(world.rank(), len), fault: (world.rank() == 1).then_some(fault) }
}

#[test]
fn in_a_collective_call_every_rank_gets_the_error() {
    on_ranks([3], |world| {
        for (len, fault, text) in cases() {
            let check = |result: Result<()>| {
                let error = refused(world, result, ErrorKind::Device, &[&text, "faults.rs:"]);
                assert_eq!(error.ranks(), [1]);
            };
            let (mut data, mut output) = (device(world, len, fault), device(world, len, fault));
            let root = usize::from(fault.direction == Direction::Out);
            check(world.device_broadcast_in_place(root, &mut data));
            check(world.device_reduce_into(1 - root, &data, &mut output, Sum));
            check(world.device_all_reduce_in_place(&mut data, Sum));
        }
        let mut data = Device::of(&input(world.rank(), CHUNK + 1));
        world.device_all_reduce_in_place(&mut data, Sum).unwrap();
        assert!(data.values == folded(world, CHUNK + 1, u64::wrapping_add));
    });
}

#[test]
fn in_a_message_those_who_lack_data_get_the_error() {
    on_ranks([3], |world| {
        let (rank, [before, after]) = (world.rank(), ring(world));
        for (len, fault, text) in cases() {
            let (data, mut buffer) = (device(world, len, fault), device(world, len, fault));
            let is_out = fault.direction == Direction::Out;
            let check = |result: Result<()>, fails: bool| match (fails, rank) {
                (false, _) => result.unwrap(),
                (true, 1) => failed(result, ErrorKind::Device, &[&text, "faults.rs:"]),
                (true, _) => failed(result, ErrorKind::Device, &[&text, "rank 1 could not send"]),
            };
            let result =
                world.device_send_receive_into(Some(after), Some(before), 0, &data, &mut buffer);
            check(result.map(drop), rank == 1 || (rank == 2 && is_out));
            if rank == 0 || (rank == 1) == is_out {
                assert!(buffer.values == input(before, len));
            }

            // Down the line, and then to the rank itself.
            if rank > 0 {
                let result = world.device_receive_into(before, 0, &mut buffer);
                check(result.map(drop), (rank == 2) == is_out);
            }
            if rank < 2 {
                check(world.device_send(after, 0, &data), rank == 1 && is_out);
            }
            check(world.device_send(rank, 0, &data), rank == 1 && is_out);
            check(world.device_receive_into(rank, 0, &mut buffer).map(drop), rank == 1);
            let result =
                world.device_send_receive_into(Some(rank), Some(rank), 0, &data, &mut buffer);
            check(result.map(drop), rank == 1);
        }
        let (data, mut buffer) = (input(rank, CHUNK + 1), vec![0; CHUNK + 1]);
        world.device_send_receive_into(Some(after), Some(before), 0, &data, &mut buffer).unwrap();
        assert!(buffer == input(before, CHUNK + 1));
    });
}

/// A buffer whose copies send messages themselves.
struct Meddler<'a>(&'a Communicator);

impl DeviceBuffer for Meddler<'_> {
    type Item = u64;

    fn len(&self) -> usize {
        1
    }

    fn copy_to_host(&self, _: usize, host: &mut [u64]) -> Result<(), Box<dyn Error>> {
        Ok(self.0.device_send(0, 0, host)?)
    }

    fn copy_from_host(&mut self, _: usize, host: &[u64]) -> Result<(), Box<dyn Error>> {
        Ok(self.0.device_send(0, 0, host)?)
    }
}

#[test]
fn a_copy_cannot_send_from_within_a_message() {
    on_ranks([2], |world| {
        let peer = Some(1 - world.rank());
        let result =
            world.device_send_receive_into(peer, peer, 0, &Meddler(world), &mut vec![0_u64]);
        failed(result, ErrorKind::Device, &["cannot send or receive"]);
    });
}
