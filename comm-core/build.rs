//! Compiles `src/sys/constants.c` against the MPI that the `mpi` crate finds.

const SOURCE: &str = "src/sys/constants.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mpi = build_probe_mpi::probe().expect("the `mpi` crate has found an MPI the same way");
    let mut build = cc::Build::new();
    if let Some(wrapper) = &mpi.mpicc {
        build.compiler(wrapper);
    }
    build.includes(&mpi.include_paths).file(SOURCE).compile("comm_mpi_constants");
}
