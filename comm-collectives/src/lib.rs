//! Checked, typed MPI collectives and a reusable all-reduce.
