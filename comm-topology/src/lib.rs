//! Cartesian grids, domain decompositions and neighbour graphs for MPI.
