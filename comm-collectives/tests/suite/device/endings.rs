//! What the deadlock report and the profile say of device calls.

use std::error::Error;
use std::time::Duration;

use comm_collectives::device::{DeviceBuffer, DeviceCalls};
use comm_collectives::{AllReduce, Communicator, Order, op::Sum};
use comm_core::testing::Job;

use super::{CHUNK, input};

/// A job with no `COMM_TIMEOUT`, so that the library has to find a mistake by itself.
fn job(ranks: usize) -> Job {
    Job::on(ranks).env("COMM_TIMEOUT", "")
}

/// A buffer whose copies of the second chunk wait for a message that never comes.
struct Waiting<'a>(&'a Communicator);

impl DeviceBuffer for Waiting<'_> {
    type Item = u64;

    fn len(&self) -> usize {
        6 * CHUNK
    }

    fn copy_to_host(&self, start: usize, _: &mut [u64]) -> Result<(), Box<dyn Error>> {
        if start == CHUNK {
            self.0.receive_into(self.0.rank() ^ 1, 9, &mut [0_u8][..])?;
        }
        Ok(())
    }

    fn copy_from_host(&mut self, start: usize, _: &[u64]) -> Result<(), Box<dyn Error>> {
        self.copy_to_host(start, &mut [])
    }
}

#[test]
fn a_copy_that_waits_for_ever_in_a_host_call_is_a_reported_deadlock() {
    job(4).fails(
        |world| {
            let mut data = vec![1_u64; 6 * CHUNK];
            match world.rank() {
                0 => world.device_send(1, 5, &Waiting(world))?,
                1 => drop(world.device_receive_into(0, 5, &mut data)?),
                2 => world.device_send(3, 5, &data)?,
                _ => drop(world.device_receive_into(2, 5, &mut Waiting(world))?),
            }
            Ok(())
        },
        |output| assert!(output.contains("error: deadlock"), "{output}"),
    );
}

#[test]
fn a_device_message_against_a_host_call_is_a_reported_deadlock() {
    let parts = [
        "error: deadlock",
        "rank 0 waits for rank 1 in device_send at comm-collectives/tests/suite/device/endings.rs:",
        "rank 1 waits for rank 0 in receive_into at ",
        "rank 1 has not received a device's message from rank 0",
        "rank 3 waits for rank 2 in device_receive_into at ",
        "rank 3 has not received a message from rank 2 with tag 5",
    ];
    job(4).fails(
        |world| {
            let mut data = vec![1_u64; 3 * CHUNK];
            match world.rank() {
                0 => world.device_send(1, 5, &data)?,
                1 => drop(world.receive_into(0, 5, &mut data)?),
                2 => world.send(3, 5, &data)?,
                _ => drop(world.device_receive_into(2, 5, &mut data)?),
            }
            Ok(())
        },
        |output| parts.iter().for_each(|it| assert!(output.contains(it), "no {it:?} in {output}")),
    );
}

#[test]
fn a_wait_advances_other_work_and_is_profiled() {
    let main = || {
        comm_collectives::run(|world| {
            // Rank 1 sends only once the run has ended, which takes several steps of rank 0's.
            let mut plan = AllReduce::<u64>::new(world, CHUNK, Sum, Order::Tree)?;
            let pending = plan.start(CHUNK)?;
            let mut data = input(world.rank(), 2 * CHUNK);
            if world.rank() == 0 {
                world.device_receive_into(1, 0, &mut data)?;
                pending.finish()?;
                // A message that nobody receives does not keep the job from ending.
                world.device_send(1, 9, &data[..1])?;
            } else {
                std::thread::sleep(Duration::from_millis(50));
                pending.finish()?;
                world.device_send(0, 0, &data[..CHUNK + 1])?;
            }
            Ok(world.device_all_reduce_in_place(&mut data, Sum)?)
        })
    };
    job(2).env("COMM_PROFILE", "1").launch(main, |report| {
        assert!(report.success, "{}", report.output);
        let ranks_calls_and_bytes = |call: &str| {
            let is_it = |line: &&str| line.contains(call) && line.contains("endings.rs:");
            let line = report.output.lines().find(is_it).expect(&report.output);
            Vec::from_iter(line.split_whitespace().take(3).map(|it| it.parse::<usize>().unwrap()))
        };
        assert_eq!(ranks_calls_and_bytes("device_receive_into at"), [1, 1, 8 * (CHUNK + 1)]);
        assert_eq!(ranks_calls_and_bytes("device_all_reduce_in_place at"), [2, 2, 32 * CHUNK]);
    });
}
