//! The benchmarks, one file for each subject.

mod collectives;
mod halo;
mod poisson;
mod reproducible;

use crate::Suite;

/// Every case, in the order of the report.
pub fn all() -> Suite {
    let mut suite = Suite::default();
    reproducible::register(&mut suite);
    collectives::register(&mut suite);
    halo::register(&mut suite);
    poisson::register(&mut suite);
    suite
}
