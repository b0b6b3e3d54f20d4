//! Files go both ways with NumPy itself.

use std::fmt::Debug;

use comm_core::testing::on_ranks;
use comm_io::{Communicator, Complex, Distribution, Storable, npy};
use comm_topology::{Array, Decomposition, Layout, Wrap::Bounded};

use crate::state::Particle;
use crate::support::{Scratch, python};

/// Each array has the shape (10, 15), and its cells are made from their numbers.
const ARRAYS: &str = "
n = np.arange(150).reshape(10, 15)
arrays = {t: n.astype(t) for t in 'i2 i4 i8 u1 u2 u4 u8 f2 f4 f8'.split()}
arrays.update(b1=n % 3 == 0, i1=(n - 75).astype('i1'), c8=(n - 2j).astype('c8'), c16=n + 0.5j)
arrays['matrix'] = (n[..., None, None] * 10 + np.arange(6).reshape(2, 3)).astype('f4')
arrays['record'] = r = np.zeros((10, 15), [('position', 'f8', 2), ('id', 'u4'), ('charge', 'f4')])
r['position'], r['id'], r['charge'] = np.stack([n / 4, -n], -1), n, 0.5
";

const THEY_WRITE: &str = "
for name, a in arrays.items():
    swapped = a.astype(a.dtype.newbyteorder())
    forms = [(1, a), (2, swapped), (3, np.asfortranarray(a)), (1, np.asfortranarray(swapped))]
    for number, (version, form) in enumerate(forms):
        with open(f'{name}-{number}.npy', 'wb') as file:
            np.lib.format.write_array(file, form, (version, 0))
np.save('empty.npy', np.zeros((0, 15)))
np.save('scalar.npy', np.float32(2.5))
";

const THEY_READ: &str = "
import glob
assert len(glob.glob('*-ours.npy')) >= 15
for path in glob.glob('*-ours.npy'):
    name = path.split('-')[0]
    ours, wanted = np.load(path), arrays[name]
    assert ours.dtype == wanted.dtype and np.array_equal(ours, wanted), name
    assert name == 'record' or open(path, 'rb').read() == open(f'{name}-0.npy', 'rb').read(), name
assert np.load('empty.npy').shape == (0, 15) and np.load('scalar.npy') == 3.5
";

struct Files<'a> {
    folder: &'a Scratch,
    layout: Layout<2>,
    /// Every so many cells, and then one stretch.
    ownerships: [(Vec<u64>, Distribution); 2],
}

impl<'a> Files<'a> {
    fn new(world: &Communicator, folder: &'a Scratch) -> Self {
        let tiles = Decomposition::balanced(world, [10, 15], [Bounded; 2]).unwrap();
        let (rank, size) = (world.rank() as u64, world.size() as u64);
        let scattered = (0..150).rev().filter(|n| n % size == rank).collect();
        let stretch = (150 * rank / size..150 * (rank + 1) / size).collect();
        let ownerships = [scattered, stretch].map(|mine: Vec<u64>| {
            let cells = Distribution::by_index(world, mine.iter().copied()).unwrap();
            (mine, cells.with_shape(&[10, 15]).unwrap())
        });
        Self { folder, layout: Layout::from(&tiles).padded([(1, 2); 2]), ownerships }
    }

    fn both_ways<T: Storable + PartialEq + Debug>(&self, name: &str, cell: fn(u8) -> T) {
        let mut wanted = Array::new(&self.layout, cell(1)).unwrap();
        wanted.fill_with(|[y, x]| cell((15 * y + x) as u8));
        for form in 0..4 {
            let path = self.folder.join(format!("{name}-{form}.npy"));
            let mut array = Array::new(&self.layout, cell(1)).unwrap();
            npy::read_into(&path, &self.layout, &mut array).unwrap();
            assert_eq!(array.as_slice(), wanted.as_slice(), "{path:?}");
            for (mine, cells) in self.ownerships.iter().filter(|_| form == 3) {
                let mut values = vec![cell(1); mine.len()];
                npy::read_into(&path, cells, &mut values).unwrap();
                assert!(values.into_iter().eq(mine.iter().map(|&n| cell(n as u8))), "{path:?}");
            }
        }
        npy::write(self.folder.join(format!("{name}-ours.npy")), &self.layout, &wanted).unwrap();
    }
}

#[test]
fn every_element_goes_both_ways_in_every_version_byte_order_and_order() {
    on_ranks([1, 3], |world| {
        let folder = Scratch::new(world);
        python(&folder, &[ARRAYS, THEY_WRITE].concat());
        let files = Files::new(world, &folder);
        macro_rules! numbers {
            ($($name:ident $type:ty),*) => { $(files.both_ways(stringify!($name), <$type>::from);)* };
        }
        numbers!(i2 i16, i4 i32, i8 i64, u1 u8, u2 u16, u4 u32, u8 u64, f4 f32, f8 f64);
        #[cfg(feature = "half")]
        numbers!(f2 half::f16);
        files.both_ways("b1", |n| n % 3 == 0);
        files.both_ways("i1", |n| n.wrapping_sub(75) as i8);
        files.both_ways("c8", |n| Complex::new(f32::from(n), -2.0));
        files.both_ways("c16", |n| Complex::new(f64::from(n), 0.5));
        files.both_ways("matrix", |n| {
            [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]].map(|row| row.map(|it| f32::from(n) * 10.0 + it))
        });
        files.both_ways("record", |n| Particle::new(n.into()));

        let header = npy::header(world, folder.join("matrix-3.npy"))?;
        assert_eq!((header.shape(), header.dtype()), (&[10, 15, 2, 3][..], "float32"));
        assert!(header.holds::<f32>() && header.holds::<[[f32; 3]; 2]>());
        assert!(!header.holds::<f64>() && !header.holds::<[f32; 2]>());

        let (path, nothing) = (folder.join("empty.npy"), &mut [0.0_f64; 0][..]);
        let tiles = Decomposition::balanced(world, [0, 15], [Bounded; 2])?;
        npy::read_into(&path, &tiles, nothing)?;
        npy::write(&path, &tiles, nothing)?;

        let mut value = vec![0.0_f32; usize::from(world.rank() + 1 == world.size())];
        let cells = Distribution::by_index(world, 0..value.len() as u64)?.with_shape(&[])?;
        npy::read_into(folder.join("scalar.npy"), &cells, &mut value)?;
        value.iter_mut().for_each(|it| *it += 1.0);
        npy::write(folder.join("scalar.npy"), &cells, &value)?;
        python(&folder, &[ARRAYS, THEY_READ].concat());
        Ok(())
    });
}
