//! The benchmarks, one file for each subject.

mod collectives;

use crate::Suite;

/// Every case, in the order of the report.
pub fn all() -> Suite {
    let mut suite = Suite::default();
    collectives::register(&mut suite);
    suite
}
