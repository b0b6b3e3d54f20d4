//! Calls that pair up wrongly give an error or a warning, not just a wrong number.

use comm_collectives::{Collectives, op::Sum};
use comm_core::testing::on_ranks;
use comm_core::{Error, ErrorKind};
use comm_reproducible::{Accumulator, ExactSum, IndexMap, TreeReduce};

use crate::support::{Body, ending, job, shows};

const X: &[f64] = &[2.0];

#[track_caller]
fn differ<T>(result: Result<T, Error>, parts: &[&str]) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Disagreement, "{error}");
    shows(&error.to_string(), parts);
}

#[test]
fn a_sum_never_pairs_with_a_dot_product() {
    on_ranks([2, 5], |world| {
        let mut exact = ExactSum::with_capacity(world, 12)?;
        let mut tree = TreeReduce::new(&IndexMap::from_local_len(world, 1)?)?;
        let odd = world.rank() == 1;
        for sums in [odd, !odd] {
            differ(
                if sums { exact.sum(X) } else { exact.dot(X, X) },
                &["[sum]", "[dot]", "rank 1"],
            );
            differ(if sums { tree.sum(X) } else { tree.dot(X, X) }, &["[sum]", "[dot]"]);
        }
        differ(if odd { exact.sum(X) } else { exact.total(&Accumulator::new()) }, &["[total]"]);
        let batch = if odd { tree.batch().sum(X).dot(X, X) } else { tree.batch().dot(X, X).sum(X) };
        differ(batch.finish(), &["[sum dot]", "[dot sum]"]);
        let long = (0..11).fold(exact.batch(), |batch, _| batch.sum(X));
        differ(if odd { long.sum(X) } else { long.dot(X, X) }.finish(), &["reductions: 12"]);
        assert_eq!(exact.dot(X, X)?, 4.0 * world.size() as f64);
        Ok(())
    });
}

/// Prints the two lines, and makes a third call that is out of step too.
const EXTRA_SUM: Body = |world| {
    let mut exact = ExactSum::new(world)?;
    if world.rank() == 0 {
        println!("lines {} {}", line!() + 1, line!() + 3);
        exact.sum(X)?;
    }
    exact.sum(X)?;
    if world.rank() > 0 {
        exact.sum(X)?;
    }
    Ok(())
};

fn names_both_lines_once(output: &str, opening: &str) {
    assert_eq!(output.matches(opening).count(), 1, "{output}");
    let lines = output.lines().find_map(|line| line.strip_prefix("lines ")).expect("the lines");
    lines.split(' ').for_each(|line| shows(output, &[&format!("mismatch.rs:{line}:")]));
}

#[test]
fn a_call_from_different_lines_is_a_warning_or_in_strict_mode_an_error() {
    ending(job(3), true, EXTRA_SUM, |output| names_both_lines_once(output, "warning: "));
    let strict = job(3).env("COMM_STRICT", "1");
    ending(strict, false, EXTRA_SUM, |output| {
        names_both_lines_once(output, "error: with COMM_STRICT=1")
    });
}

#[test]
fn different_lines_give_the_right_result_and_one_line_no_warning() {
    let legal: Body = |world| {
        for _ in 0..3 {
            let total = if world.rank() == 0 {
                world.all_reduce(&5, Sum)?
            } else {
                world.all_reduce(&1, Sum)?
            };
            assert_eq!(total, 9);
        }
        Ok(())
    };
    ending(job(5), true, legal, |output| assert_eq!(output.matches("warning: ").count(), 1));
    let same: Body = |world| {
        assert_eq!(world.duplicate()?.all_reduce(&1, Sum)?, 3);
        Ok(())
    };
    ending(job(3).env("COMM_STRICT", "1"), true, same, |output| {
        assert!(!output.contains("warning"))
    });
}
