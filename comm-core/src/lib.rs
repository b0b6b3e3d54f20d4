//! MPI runtime, communicators and point-to-point messages that report mistakes instead of hanging.
