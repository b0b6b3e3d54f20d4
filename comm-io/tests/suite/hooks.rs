//! Stands in for the C library's calls that change a file system, so that a test can act before each.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_long, c_void};

use libc::{AT_FDCWD, AT_REMOVEDIR, mode_t, off64_t, syscall};

/// Gets the name of a call, and says whether the disk is to be full for it.
type Hook = Box<dyn FnMut(&'static str) -> bool>;

thread_local! {
    /// Leaked, since a value with a destructor cannot be reached while a thread ends.
    static HOOK: Cell<Option<&'static mut Hook>> = const { Cell::new(None) };
}

/// Runs `work` with `hook` before each of this thread's calls, but for the hook's own.
pub(crate) fn with_hook<R>(
    hook: impl FnMut(&'static str) -> bool + 'static,
    work: impl FnOnce() -> R,
) -> R {
    HOOK.set(Some(Box::leak(Box::new(Box::new(hook)))));
    let outcome = work();
    HOOK.set(None);
    outcome
}

fn is_refused(call: &'static str) -> bool {
    let Some(hook) = HOOK.take() else { return false };
    let is_refused = hook(call);
    HOOK.set(Some(hook));
    is_refused
}

macro_rules! hooked {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $number:ident($($passed:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            if is_refused(stringify!($name)) {
                // SAFETY: this is the thread's own `errno`.
                unsafe { *libc::__errno_location() = libc::ENOSPC };
                return -1;
            }
            // SAFETY: the C library makes the same system call with the caller's arguments.
            unsafe { syscall(libc::$number, $($passed),*) as $result }
        }
    )*};
}

type Name = *const c_char;

hooked! {
    fsync(file: c_int) -> c_int = SYS_fsync(file);
    fdatasync(file: c_int) -> c_int = SYS_fdatasync(file);
    ftruncate64(file: c_int, len: off64_t) -> c_int = SYS_ftruncate(file, len);
    pwrite64(file: c_int, from: *const c_void, len: usize, at: off64_t) -> c_long =
        SYS_pwrite64(file, from, len, at);
    mkdir(name: Name, mode: mode_t) -> c_int = SYS_mkdirat(AT_FDCWD, name, mode);
    rename(old: Name, new: Name) -> c_int = SYS_renameat2(AT_FDCWD, old, AT_FDCWD, new, 0);
    unlink(name: Name) -> c_int = SYS_unlinkat(AT_FDCWD, name, 0);
    rmdir(name: Name) -> c_int = SYS_unlinkat(AT_FDCWD, name, AT_REMOVEDIR);
}
