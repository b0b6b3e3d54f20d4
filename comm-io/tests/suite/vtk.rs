//! VTK's reader, which ParaView uses, finds the fields in place. `.ci/full vtk` runs this.

use comm_core::testing::on_ranks;
use comm_io::{Save, Storable};
use comm_topology::{Array, Decomposition, Wrap::Bounded};

use crate::support::{Scratch, python};

const CHECK: &str = r#"
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader
from vtkmodules.util.numpy_support import vtk_to_numpy
reader = vtkXdmfReader()
reader.SetFileName('läufe 12:30/checkpoint.xdmf')
reader.Update()
plane, volume = (reader.GetOutputDataObject(0).GetBlock(n) for n in (0, 1))
def field(grid, name): return vtk_to_numpy(grid.GetPointData().GetArray(name))

assert plane.GetDimensions() == (5, 4, 1) and plane.GetPoint(7) == (2.5, 1.5, 0), plane
n = np.arange(20)
for name in ['f32', 'i8', 'u8', 'i16', 'u16', 'i32', 'u32', 'i64', 'u64', '../<a> & "流"']:
    assert np.array_equal(field(plane, name), n), name
assert np.array_equal(field(plane, 'bool'), n % 2)
assert np.array_equal(field(plane, 'pair')[:, :2], np.stack([n, -n], -1))

assert volume.GetDimensions() == (4, 3, 2) and volume.GetPoint(23) == (9, 2, 1), volume
n = np.arange(24)
assert np.array_equal(field(volume, 'velocity'), np.stack([n, 2 * n, 3 * n], -1))
assert np.array_equal(field(volume, 'stress'), n[:, None] * np.arange(9))
"#;

/// Adds the array whose cells are made from their numbers.
fn add<T: Storable, const D: usize>(
    save: &mut Save,
    name: &'static str,
    tiles: &Decomposition<D>,
    cell: fn(u8) -> T,
) -> &'static str {
    let cells = tiles.owned_ranges().flatten().map(|number| cell(number as u8));
    save.array(name, tiles, &Array::from_vec(tiles, cells.collect()).unwrap()).unwrap();
    name
}

#[test]
#[ignore = "needs VTK in COMM_TEST_PYTHON"]
fn vtk_reads_planes_and_volumes_of_every_type() {
    on_ranks([3], |world| {
        let folder = Scratch::new(world);
        let mut save = Save::begin(world, folder.join("läufe 12:30"))?;
        let plane = &Decomposition::balanced(world, [4, 5], [Bounded; 2])?;
        macro_rules! numbers {
            ($($type:ty)*) => { vec![$(add(&mut save, stringify!($type), plane, |n| n as $type)),*] };
        }
        let mut names = numbers!(f32 i8 i16 u16 i32 u32 i64 u64);
        names.push(add(&mut save, "u8", plane, |n| n));
        names.push(add(&mut save, "../<a> & \"流\"", plane, f64::from));
        names.push(add(&mut save, "bool", plane, |n| n % 2 == 1));
        names.push(add(&mut save, "pair", plane, |n| [f64::from(n), -f64::from(n)]));
        save.xdmf(&names, [1.0, 2.0], [0.5, 0.25])?;

        let volume = &Decomposition::balanced(world, [2, 3, 4], [Bounded; 3])?;
        add(&mut save, "velocity", volume, |n| [1.0, 2.0, 3.0].map(|it| it * f32::from(n)));
        add(&mut save, "stress", volume, |n| {
            std::array::from_fn::<_, 9, _>(|i| f64::from(n) * i as f64)
        });
        save.xdmf(&["velocity", "stress"], [0.0; 3], [1.0, 1.0, 3.0])?;
        save.commit()?;
        python(&folder, CHECK);
        Ok(())
    });
}
