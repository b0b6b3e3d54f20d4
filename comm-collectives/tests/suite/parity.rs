//! The values that PennyLane Lightning's `MPIManager` and pMR's `AllReduce` are known by.

use comm_collectives::op::{Product, Sum};
use comm_collectives::{AllReduce, Collectives, Complex, ErrorKind, Order};
use comm_core::testing::on_ranks;

use crate::refused;

#[test]
fn known_values() {
    on_ranks([2, 3, 4], |world| {
        let (rank, size, z) = (world.rank(), world.size(), Complex::<f64>::new);
        world.barrier().unwrap();
        assert_eq!(
            world.all_reduce(&z(rank as f64, 0.0), Sum),
            Ok(z((size * (size - 1) / 2) as f64, 0.0))
        );
        assert_eq!(world.all_reduce(&z(2.0, 0.0), Product), Ok(z(f64::from(1 << size), 0.0)));
        if size == 2 {
            let values = [z(0.0, 1.0), z(2.0, 3.0)];
            assert_eq!(world.scatter(0, &values), Ok(vec![values[rank]]));
            refused(
                world,
                world.scatter(0, &[1, 2, 3, 4, 5]),
                ErrorKind::Length,
                &["5 elements", "2 ranks"],
            );
        }
        if size == 4 {
            let all = world.all_gather(&[rank, rank + 1, rank + 2][..]).unwrap();
            assert_eq!(all, [0, 1, 2, 1, 2, 3, 2, 3, 4, 3, 4, 5]);
            let mut plan = AllReduce::new(world, 1, Sum, Order::Tree).unwrap();
            plan.load([[1e16, 1.0, -1e16, 1.0][rank]]).unwrap();
            assert_eq!(plan.run(1).unwrap(), [0.0]);
        }
    });
}
