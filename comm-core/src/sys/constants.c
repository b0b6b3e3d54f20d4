/* What mpi.h defines in ways that the generated bindings cannot carry. */

#include <mpi.h>

const void *comm_mpi_in_place(void) { return MPI_IN_PLACE; }

const int comm_mpi_win_unified = MPI_WIN_UNIFIED;
const int comm_mpi_err_truncate = MPI_ERR_TRUNCATE;

#ifdef MPICH_VERSION
const int comm_mpi_is_mpich = 1;
#else
const int comm_mpi_is_mpich = 0;
#endif
