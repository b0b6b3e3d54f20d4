//! Threads change no bit, and only large inputs use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use comm_core::testing::on_ranks;
use comm_reproducible::internal::Backend;
use comm_reproducible::{ErrorKind, ExactSum, IndexMap, Threads, TreeReduce, map, serial};

use crate::data::{Random, assert_fails, exact_sum, local_part, products, scramble};

fn pool(threads: usize) -> Threads {
    Threads::Pool(Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()))
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    on_ranks([1, 3], |world| {
        let random = &mut Random(5);
        let all: Vec<f64> = random.moderate(700_001);
        let words: Vec<u64> = all.iter().map(|x| x.to_bits()).collect();
        let (sum, dot) = (serial::sum(&all), serial::sum(&products(&all, &all)));
        let (rounded, scrambled) = (exact_sum(&all), serial::reduce(&words, scramble));
        let choices = [pool(1), pool(2), pool(3), pool(4), Threads::Global];
        for (threads, row) in choices.into_iter().zip([1000, 4099, 513, 70_000, 3]) {
            let indices = random.map(world, all.len());
            let x = &local_part(&indices, &all);
            let mut tree = TreeReduce::new(&indices).unwrap();
            let mut exact = ExactSum::new(world).unwrap();
            let mut other = TreeReduce::new(&indices).unwrap();
            tree.set_threads(threads.clone());
            exact.set_threads(threads.clone());
            other.set_threads(threads);
            for backend in Backend::available() {
                tree.set_backend(backend);
                exact.set_backend(backend);
                assert_eq!(tree.batch().sum(x).dot(x.chunks(row), x).finish().unwrap(), [sum, dot]);
                assert_eq!(exact.batch().sum(x).sum(x.chunks(row)).finish().unwrap(), [rounded; 2]);
            }
            assert_eq!(other.reduce(map(x.chunks(row), f64::to_bits), scramble), Ok(scrambled));
            assert_fails(tree.sum([&x[..], &[1.0]]), ErrorKind::Length, &["expects"]);
        }
    });
}

#[test]
fn only_large_inputs_on_a_given_pool_leave_the_calling_thread() {
    on_ranks([1], |world| {
        for (len, given) in [(131_071, true), (131_072, true), (1 << 20, false)] {
            let x = vec![1.0; len];
            let mut tree = TreeReduce::new(&IndexMap::from_local_len(world, len).unwrap()).unwrap();
            let mut exact = ExactSum::new(world).unwrap();
            if given {
                tree.set_threads(pool(2));
                exact.set_threads(pool(2));
            }
            let on_pool = AtomicBool::new(false);
            let spy = |value: f64| {
                on_pool.store(rayon::current_thread_index().is_some(), Relaxed);
                value
            };
            assert_eq!(tree.sum(map(&x, spy)), Ok(len as f64));
            assert_eq!(on_pool.swap(false, Relaxed), len == 131_072);
            assert_eq!(exact.sum(map(&x, spy)), Ok(len as f64));
            assert_eq!(on_pool.load(Relaxed), len == 131_072);
        }
    });
}
