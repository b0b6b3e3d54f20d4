//! A solver's state as a function of its step, saved and verified on any number of ranks.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use comm_collectives::Collectives;
use comm_io::{Checkpoint, Communicator, Element, Result, Save};
use comm_topology::{Array, Decomposition, Layout, Wrap::Bounded};

use crate::support::{alone, listing};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Particle {
    position: [f64; 2],
    id: u32,
    charge: f32,
}

impl Element for Particle {}
comm_io::record!(Particle { position, id, charge });

impl Particle {
    pub(crate) fn new(id: u32) -> Self {
        Self { position: [f64::from(id) / 4.0, -f64::from(id)], id, charge: 0.5 }
    }
}

const PARTICLES: u32 = 11;

fn field(world: &Communicator, shape: [usize; 2], step: u32) -> (Layout<2>, Array<f64, 2>) {
    let tiles = Decomposition::balanced(world, shape, [Bounded; 2]).unwrap();
    let layout = Layout::from(&tiles).padded([(1, 1); 2]);
    let mut array = Array::new(&layout, -1.0).unwrap();
    array.fill_with(|[y, x]| f64::from(step) + (100 * y + x) as f64 / 3.0);
    (layout, array)
}

/// Later ranks have more, and of several the first has none.
pub(crate) fn particles(world: &Communicator, step: u32) -> Vec<Particle> {
    let size = world.size() as u32;
    let edge = |rank: u32| step + PARTICLES * rank.pow(3) / size.pow(3);
    (edge(world.rank() as u32)..edge(world.rank() as u32 + 1)).map(Particle::new).collect()
}

pub(crate) fn save(world: &Communicator, path: &Path, step: u32) -> Result<()> {
    save_with_shape(world, path, step, [5, 7])
}

pub(crate) fn save_with_shape(
    world: &Communicator,
    path: &Path,
    step: u32,
    shape: [usize; 2],
) -> Result<()> {
    let (layout, u) = field(world, shape, step);
    let mut save = Save::begin(world, path)?;
    save.value("step", &step)?;
    save.array("u", &layout, &u)?;
    save.list("particles", &particles(world, step))?;
    save.value("time", &(f64::from(step) / 3.0))?;
    save.xdmf(&["u"], [0.0; 2], [0.5; 2])?;
    save.commit()
}

/// Asserts that all of the checkpoint is of one step, and returns that.
pub(crate) fn restore(world: &Communicator, path: &Path) -> Result<u32> {
    let saved = Checkpoint::open(world, path)?;
    let step: u32 = saved.value("step")?;
    assert_eq!(saved.value::<f64>("time")?, f64::from(step) / 3.0);
    let shape = saved.header("u")?.shape().try_into().unwrap();
    let ((layout, wanted), (_, mut u)) = (field(world, shape, step), field(world, shape, 999));
    saved.array_into("u", &layout, &mut u)?;
    assert!(u.as_slice() == wanted.as_slice());
    let all = world.all_gather_ragged(&saved.list::<Particle>("particles")?)?;
    assert!(all.iter().flatten().copied().eq((step..step + PARTICLES).map(Particle::new)));
    Ok(step)
}

/// Asserts that the folder holds one save, with its XDMF file, and `others` files and folders.
#[track_caller]
pub(crate) fn has_no_debris(world: &Communicator, path: &Path, others: usize) {
    alone(world, || {
        let (all, view) = (listing(path), std::fs::read_to_string(path.join("checkpoint.xdmf")));
        assert_eq!(all.len(), 6 + others, "{all:?}");
        let view = view.unwrap();
        assert!(all.iter().any(|it| view.contains(&format!(">{}<", it.display()))), "{view}");
    });
}
