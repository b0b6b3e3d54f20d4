//! The `particles` example, against the same particles moved in one loop with no messages.

use comm_core::testing::on_ranks;
use comm_topology::{Decomposition, Wrap};

#[allow(dead_code)]
#[path = "../../examples/particles.rs"]
mod example;

use example::{EDGE, Particle, simulate};

#[test]
fn every_particle_ends_on_its_owner_exactly_once() {
    on_ranks([1, 6, 7], |world| {
        let tile = Decomposition::balanced(world, [EDGE; 2], [Wrap::Periodic; 2]).unwrap().tile();
        for (count, steps) in [(0, 2), (3, 10), (5000, 0), (5000, 20)] {
            let mut everyone: Vec<_> = (0..count as u64).map(Particle::new).collect();
            for _ in 0..steps {
                everyone.iter_mut().for_each(Particle::advance);
            }
            everyone
                .retain(|it| (0..2).all(|axis| tile[axis].contains(&(it.position[axis] as usize))));

            let [mine, expected] = [simulate(world, count, steps).unwrap(), everyone].map(|list| {
                let mut fingerprints: Vec<_> = list.iter().map(Particle::fingerprint).collect();
                fingerprints.sort_unstable();
                fingerprints
            });
            assert_eq!(mine, expected);
            assert!(count < 5000 || !mine.is_empty());
        }
        let absurd = simulate(world, usize::MAX, 1).err().unwrap();
        assert_eq!(absurd.to_string(), "there is no memory for 18446744073709551615 particles");
    });
}
