//! Shows how a launcher placed the ranks: `ranks=5 nodes=2 sizes=[3, 2]`, and whether those on one
//! node use shared memory.

use std::process::ExitCode;

const TAG: u32 = 0;

fn main() -> ExitCode {
    comm_core::run(|world| {
        let Some(leaders) = world.split((world.node_rank() == 0).then_some(0), world.rank())?
        else {
            return Ok(());
        };
        if leaders.rank() > 0 {
            leaders.send(0, TAG, &(world.node_size() as u64))?;
            return Ok(());
        }
        let mut sizes = vec![world.node_size() as u64; leaders.size()];
        for (leader, size) in sizes.iter_mut().enumerate().skip(1) {
            leaders.receive_into(leader, TAG, size)?;
        }
        println!("ranks={} nodes={} sizes={sizes:?}", world.size(), sizes.len());
        println!("shared_memory={}", if world.uses_shared_memory() { "on" } else { "off" });
        Ok(())
    })
}
