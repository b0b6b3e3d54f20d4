//! The `poisson` example, against a serial solver with no tiles and against its known solution.

#![expect(dead_code, reason = "the example's `main`")]

use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;

use clap::Parser;
use comm_collectives::Collectives;
use comm_core::testing::{Job, on_ranks};
use comm_halo::Communicator;
use xsum::Xsum;

#[path = "../../../comm-halo/examples/poisson/main.rs"]
mod example;

use example::problem::Problem;

fn poisson(world: &Communicator, arguments: &[&str]) -> Result<String, Box<dyn std::error::Error>> {
    example::solve(world, &Parser::try_parse_from(["poisson"].iter().chain(arguments))?)
}

fn field(line: &str, name: &str) -> f64 {
    line.split([' ', '=']).skip_while(|&word| word != name).nth(1).unwrap().parse().unwrap()
}

/// The result line of the same method on one flat array, with the `xsum` crate's exact sums.
fn serial(shape @ [rows, columns]: [usize; 2]) -> String {
    let problem = Problem { shape };
    let cells: Vec<_> =
        (0..rows * columns).map(|i| [i / columns, i % columns].map(|n| n as isize)).collect();
    let apply = |x: &[f64], wall: &dyn Fn([isize; 2]) -> f64| -> Vec<f64> {
        let at = |i: isize, j: isize| match (i as usize, j as usize) {
            (row, column) if row < rows && column < columns => x[row * columns + column],
            _ => wall([i, j]),
        };
        let cross = |&[i, j]: &[isize; 2]| {
            4.0 * at(i, j) - (at(i - 1, j) + at(i + 1, j)) - (at(i, j - 1) + at(i, j + 1))
        };
        cells.iter().map(cross).collect()
    };
    let add = |y: &[f64], a: f64, x: &[f64]| y.iter().zip(x).map(|(y, x)| y + a * x).collect();
    let dot = |x: &[f64], y: &[f64]| {
        let mut sum = xsum::XsumSmall::new();
        x.iter().zip(y).for_each(|(x, y)| sum.add(x * y));
        sum.sum()
    };

    let mut u = vec![0.0; cells.len()];
    let source: Vec<_> = cells.iter().map(|&cell| problem.source(cell)).collect();
    let mut r: Vec<f64> = add(&source, -1.0, &apply(&u, &|cell| problem.solution(cell)));
    let (mut p, mut rr, mut iterations) = (r.clone(), dot(&r, &r), 0);
    let target = 1e-12 * rr.sqrt();
    while rr.sqrt() > target {
        let ap = apply(&p, &|_| 0.0);
        let alpha = rr / dot(&p, &ap);
        (u, r) = (add(&u, alpha, &p), add(&r, -alpha, &ap));
        let next = dot(&r, &r);
        (p, rr, iterations) = (add(&r, next / rr, &p), next, iterations + 1);
    }

    let solved = || cells.iter().copied().zip(u.iter().copied());
    let error = solved().map(|(cell, u)| (u - problem.solution(cell)).abs()).fold(0.0, f64::max);
    let checksum =
        solved().map(|(cell, u)| example::common::hash(cell, u)).fold(0, u64::wrapping_add);
    let residual = rr.sqrt().to_bits();
    format!(
        "iterations={iterations} error={error:.6e} residual={residual:016X} checksum={checksum:016X}"
    )
}

/// Pinned, so that runs on other MPIs, node layouts and processors are held to the same line.
const LINE: &str =
    "iterations=385 error=2.069577e-3 residual=3D813B12AAFFA67E checksum=AB92F8BF8A626011";

#[test]
fn the_pinned_line_is_the_serial_solvers() {
    assert_eq!(serial([97, 70]), LINE);
}

#[test]
fn the_readmes_problem_gives_the_readmes_bits() {
    on_ranks([2], |world| {
        let line = poisson(world, &["--size", "257x190"]).unwrap();
        assert!(line.ends_with("residual=3D8D3BFAEC5E458C checksum=EA037FA84A43680D"), "{line}");
    });
}

#[test]
fn the_line_is_identical_on_any_number_of_ranks() {
    on_ranks([1, 2, 3, 4, 6, 7], |world| {
        assert_eq!(poisson(world, &["--size", "97x70"]).unwrap(), LINE);
        for shape @ [rows, columns] in [[1, 1], [1, 2], [2, 2], [3, 1], [2, 40], [5, 5], [19, 33]] {
            let line = poisson(world, &["--size", &format!("{rows}x{columns}")]).unwrap();
            assert_eq!(line, serial(shape), "{shape:?}");
        }
    });
}

#[test]
fn the_line_is_the_same_without_shared_memory() {
    Job::on(4).env("COMM_SHARED_MEMORY", "0").run(|world| {
        assert_eq!(poisson(world, &["--size", "97x70"]).unwrap(), LINE);
    });
}

#[test]
fn the_error_falls_fourfold_when_the_spacing_halves() {
    on_ranks([2], |world| {
        for sizes in [["40x30", "80x60", "160x120"], ["33x33", "66x66", "132x132"]] {
            let errors =
                sizes.map(|size| field(&poisson(world, &["--size", size]).unwrap(), "error"));
            for pair in errors.windows(2) {
                assert!((3.85..4.15).contains(&(pair[0] / pair[1])), "{errors:?}");
            }
        }
    });
}

#[test]
fn plain_sums_solve_it_as_well_but_their_bits_depend_on_the_ranks() {
    on_ranks([3], |world| {
        let alone = world.split(Some(world.rank()), 0).unwrap().unwrap();
        let plain = |world| poisson(world, &["--size", "40x31", "--plain"]).unwrap();
        let (on_three, on_one) = (plain(world), plain(&alone));
        assert_ne!(on_three, on_one);
        let expected = field(&serial([40, 31]), "error");
        for line in [on_three, on_one] {
            assert!((field(&line, "error") / expected - 1.0).abs() < 1e-5, "{line}");
        }
    });
}

#[test]
fn bad_arguments_are_one_clear_error() {
    on_ranks([3], |world| {
        let cases: [(&[&str], &str); 9] = [
            (&[], "--size"),
            (&["--size", "0x5"], "at least one cell"),
            (&["--size", "12"], "separated by 'x'"),
            (&["--size", "4x4x4"], "separated by 'x'"),
            (&["--size", "99999999999999999999x2"], "whole numbers"),
            (&["--size", "9999999999x9999999999"], "exceeds the limit"),
            (&["--size", "1000000000000000x3"], "no memory"),
            (&["--size", "10000000x10000000"], "no memory"),
            (&["--size", "4x4", "--png", "Cargo.toml/u.png"], "cannot write Cargo.toml/u.png"),
        ];
        for (arguments, reason) in cases {
            let message = poisson(world, arguments).unwrap_err().to_string();
            assert!(message.contains(reason), "{arguments:?}: {message}");
            // `run` prints an error once if every rank has it.
            assert_eq!(world.broadcast(0, message.as_bytes()).unwrap(), message.as_bytes());
        }
    });
}

#[test]
fn the_picture_shows_the_solution() {
    on_ranks([4], |world| {
        let name = format!("poisson-{}.png", world.broadcast(0, &std::process::id()).unwrap());
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        poisson(world, &["--size", "48x36", "--png", path.to_str().unwrap()]).unwrap();
        if world.rank() != 0 {
            return;
        }
        let file = BufReader::new(File::open(&path).unwrap());
        let (mut reader, mut pixels) =
            (png::Decoder::new(file).read_info().unwrap(), vec![0; 768 * 576 * 3]);
        let frame = reader.next_frame(&mut pixels).unwrap();
        fs::remove_file(path).unwrap();

        assert_eq!((frame.height, frame.width), (48 * 16, 36 * 16));
        for (i, pixel) in (0..).zip(pixels.chunks(3)) {
            let u = Problem { shape: [48, 36] }.solution([i / 576 / 16, i % 576 / 16]);
            let redness = f64::from(pixel[0]) - f64::from(pixel[2]);
            assert!((redness / 140.0 - u).abs() < 0.2, "{pixel:?} for {u}");
        }
    });
}
