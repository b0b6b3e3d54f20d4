//! Bits that no release may change. They come from `tests/pinned.py`.

use comm_core::testing::on_ranks;
use comm_reproducible::{Communicator, ExactSum, IndexMap, TreeReduce};

use crate::data::{Real, local_part};

/// The count and the spread of exponents, then the tree sum, tree dot, exact sum and exact dot in
/// `f64` and in `f32`.
const PINNED: [(u64, u64, &str, &str); 5] = [
    (
        3,
        1,
        "BFE4F64EDEA52328 BFF98980F9CE5314 BFE4F64EDEA52328 BFF98980F9CE5314",
        "BF27B277 BFCC4C08 BF27B277 BFCC4C08",
    ),
    (
        1000,
        1,
        "C018898929BD36A5 C0750C90A48B5EFB C018898929BD36A6 C0750C90A48B5EFB",
        "C0C44C45 C3A86484 C0C44C49 C3A86485",
    ),
    (
        4097,
        20,
        "40BD75945FBA8F14 C17490D207519996 40BD75945FBA8F16 C17490D207519996",
        "45EBACA4 CBA48690 45EBACA3 CBA48690",
    ),
    (
        65536,
        3,
        "4070D8E3784CAAF8 C0E2750A968C530A 4070D8E3784CAAF8 C0E2750A968C5309",
        "4386C71C C713A855 4386C71C C713A855",
    ),
    (
        100003,
        100,
        "C3495674FF611B2C C6955D4C4329BD5D C3495674FF611B2D C6955D4C4329BD5D",
        "DA4AB3A8 F4AAEA62 DA4AB3A8 F4AAEA62",
    ),
];

fn values(count: u64, spread: u64) -> impl Iterator<Item = f64> {
    (0..count).scan(count, move |state, _| {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let exponent = (*state >> 3) % 256 % spread + 1023 - 52 - spread / 2;
        Some(((*state >> 11) as i64 - (1 << 52)) as f64 * f64::from_bits(exponent << 52))
    })
}

fn bits<T: Real>(map: &IndexMap, spread: u64) -> String {
    let all: Vec<T> = values(map.global_len(), spread).map(T::nearest).collect();
    let x = local_part(map, &all);
    let y: Vec<T> = x.iter().map(|&x| T::one() - x).collect();
    let mut tree = TreeReduce::new(map).unwrap();
    let mut exact = ExactSum::new(map.communicator()).unwrap();
    let sums = [tree.sum(&x), tree.dot(&x, &y), exact.sum(&x), exact.dot(&x, &y)];
    sums.map(|sum| format!("{:01$X}", sum.unwrap().bits(), 2 * size_of::<T>())).join(" ")
}

fn check(world: &Communicator) {
    for (count, spread, double, single) in PINNED {
        for map in [IndexMap::even(world, count), IndexMap::block_cyclic(world, count, 190)] {
            let map = map.unwrap();
            assert_eq!(bits::<f64>(&map, spread), double);
            assert_eq!(bits::<f32>(&map, spread), single);
        }
    }
}

#[test]
fn generated_arrays_keep_their_bits() {
    on_ranks([1, 3], check);
}

#[test]
#[ignore = "heavy: starts 64 processes"]
fn sixty_four_ranks_give_the_same_bits_as_one() {
    on_ranks([1, 64], check);
}
