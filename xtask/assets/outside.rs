//! A user's program, which `cargo xtask check-install` builds outside the checkout: the sum of
//! the products of vertical neighbours on a torus whose rows hold 1 to 9.

use comm_collectives::{Collectives, op::Sum};
use comm_halo::Halo;
use comm_reproducible::ExactSum;
use comm_topology::{Decomposition, Wrap::Periodic};

fn main() -> std::process::ExitCode {
    comm_core::run(|world| {
        let tiles = Decomposition::balanced(world, [9, 2], [Periodic, Periodic])?;
        let mut halo = Halo::<f64, 2>::builder(&tiles).width(1).build()?;
        let mut u = halo.allocate(0.0)?;
        for ([row, _], offset) in halo.owned().cells() {
            u[offset] = row as f64 + 1.0;
        }
        comm_io::npy::write("u.npy", &halo, &u)?;
        u.fill(0.0);
        comm_io::npy::read_into("u.npy", &halo, &mut u)?;
        halo.exchange(&mut u)?;

        let mut products = Vec::new();
        for row in halo.owned().rows() {
            let [above, here] = row.stencil(&u, [[-1, 0], [0, 0]]);
            products.extend(above.iter().zip(here).map(|(a, b)| a * b));
        }
        let sum: f64 = ExactSum::new(world)?.sum(&products)?;
        let ranks = world.all_reduce(&1_u32, Sum)?;
        if world.rank() == 0 {
            println!("ranks={ranks} sum={sum}");
        }
        Ok(())
    })
}
