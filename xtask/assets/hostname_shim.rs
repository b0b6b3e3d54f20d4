//! Preloaded into the daemons of fake nodes. Open MPI 5 asks each daemon for its host's name, and
//! confuses nodes that give the same one; this answers with the fake node's.

use std::env;
use std::ffi::c_int;

/// # Safety
///
/// `name` must be valid for writing `capacity` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gethostname(name: *mut u8, capacity: usize) -> c_int {
    match env::var("XTASK_FAKE_HOST").map(|host| host + "\0") {
        Ok(host) if host.len() <= capacity => {
            // SAFETY: it fits, and the caller's buffer cannot overlap a new string.
            unsafe { name.copy_from_nonoverlapping(host.as_ptr(), host.len()) };
            0
        }
        _ => -1,
    }
}
