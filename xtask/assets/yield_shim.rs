//! Preloaded into MPICH ranks that share cores. MPICH 4.0 polls UCX without ever yielding, so each
//! message would cost a whole time slice; this gives the core away whenever a poll finds nothing.

use std::ffi::{c_char, c_uint, c_void};
use std::sync::LazyLock;
use std::{ptr, thread};

type Progress = unsafe extern "C" fn(*mut c_void) -> c_uint;

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<Progress>;
}

static REAL: LazyLock<Progress> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and UCX declares that function with the type `Progress`.
    unsafe { dlsym(RTLD_NEXT, c"ucp_worker_progress".as_ptr()) }.expect("UCX is loaded")
});

/// # Safety
///
/// As for UCX's function of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_progress(worker: *mut c_void) -> c_uint {
    // SAFETY: the caller's argument goes unchanged to the function it meant to call.
    let events = unsafe { (*REAL)(worker) };
    if events == 0 {
        thread::yield_now();
    }
    events
}
