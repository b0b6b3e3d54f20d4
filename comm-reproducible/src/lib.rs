//! MPI sums and reductions with the same bits on any number of ranks.
