//! How a round ends, and the memory of the errors that every rank of the job was given.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::error::{Error, Result};
use crate::sys::exit;

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Agreed,
    /// Every rank has this error.
    Refused(Error),
    /// Some ranks are leaving `run` with an error, and will end the job.
    Ending {
        /// Whether this rank is one of them, with a message that no lower rank is to print.
        speaks: bool,
    },
}

impl Verdict {
    #[cold]
    pub(super) fn into_result(self) -> Result<()> {
        match self {
            Self::Agreed => Ok(()),
            Self::Refused(cause) => Err(cause),
            // This rank has nothing to add to their message.
            Self::Ending { .. } => exit::await_end(),
        }
    }
}

/// How many errors are remembered: more may come while the program cleans up after the first.
const REMEMBERED: usize = 16;

thread_local! {
    static SHARED: RefCell<VecDeque<Error>> = const { RefCell::new(VecDeque::new()) };
}

pub(super) fn record(verdict: &Verdict, is_everyone: bool) {
    if let (Verdict::Refused(cause), true) = (verdict, is_everyone) {
        SHARED.with_borrow_mut(|shared| {
            shared.truncate(REMEMBERED - 1);
            shared.push_front(cause.clone());
        });
    }
}

/// The error that every rank was given and that `message` repeats, if there is one. Text survives
/// the wrappers, such as `anyhow`, that hide a type.
pub(crate) fn shared_error_in(message: &str) -> Option<Error> {
    SHARED.with_borrow(|shared| shared.iter().find(|it| message.contains(&it.to_string())).cloned())
}
