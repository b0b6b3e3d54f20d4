//! `COMM_PROFILE=1`.

use std::time::Duration;

use comm_collectives::{Collectives, op::Sum};
use comm_halo::{Decomposition, Halo, Wrap::Periodic};
use comm_reproducible::ExactSum;

use crate::support::{Body, ending, job};

const PROGRAM: Body = |world| {
    let tiles = Decomposition::balanced(world, [100], [Periodic])?;
    let (mut halo, mut exact) = (Halo::builder(&tiles).width(2).build()?, ExactSum::new(world)?);
    let mut cells = halo.allocate(1.0)?;
    for _ in 0..7 {
        halo.exchange(&mut cells)?;
        exact.sum(&cells)?;
        world.all_reduce(&vec![1_u32; 1000], Sum)?;
    }
    if world.rank() == 0 {
        std::thread::sleep(Duration::from_millis(300));
        world.send(9, 0, &[0_u8; 123])?;
    } else if world.rank() == 9 {
        world.receive::<u8>(0, 0)?;
    }
    Ok(())
};

#[test]
fn the_profile_counts_each_line_over_all_ranks() {
    ending(job(10).env("COMM_PROFILE", "1"), true, PROGRAM, |output| {
        assert_eq!(output.matches("profile: ").count(), 1, "{output}");
        let row = |call: &str| {
            let is_it = |line: &&str| {
                line.contains(&format!("  {call} at ")) && line.contains("profile.rs:")
            };
            let line =
                output.lines().find(is_it).unwrap_or_else(|| panic!("no {call} in {output}"));
            let numbers: Vec<f64> =
                line.split_whitespace().map_while(|it| it.parse().ok()).collect();
            let [ranks, calls, bytes, least, mean, greatest, slowest] = numbers[..] else {
                panic!("{line}")
            };
            assert!(least <= mean && mean <= greatest && greatest > 0.0, "{line}");
            [ranks, calls, bytes, slowest].map(|it| it as usize)
        };
        assert_eq!(row("halo exchange")[..3], [10, 70, 70 * 4 * 8]);
        assert_eq!(row("exact sum")[..3], [10, 70, 70 * 8]);
        assert_eq!(row("all_reduce")[..3], [10, 70, 70 * 4000]);
        assert_eq!(row("Halo::build")[..2], [10, 10]);
        assert_eq!([row("send"), row("receive")], [[1, 1, 123, 0], [1, 1, 123, 9]]);
    });
    ending(job(10), true, PROGRAM, |output| assert!(!output.contains("profile: ")));
}
