//! Ghost-cell exchange over MPI in any dimension, with any width and boundary.
