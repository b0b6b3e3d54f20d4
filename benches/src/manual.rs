//! Runs the code in the README and the manual as doctests. This crate alone depends on all five.

macro_rules! pages {
    ($($page:ident),+) => {$(
        #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )+};
}

#[doc = include_str!("../../README.md")]
mod readme {}

pages!(cluster, collectives, devices, grids, guarantees, halos, migrating);
pages!(mistakes, performance, reproducibility, testing, topology);
