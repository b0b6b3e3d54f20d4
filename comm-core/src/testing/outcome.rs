//! What a test's closure may return.

use std::error::Error;

/// `()`, or the `Result` that [`run`](crate::run) takes, so that a test may use `?`. An error fails
/// the job. This trait is sealed.
pub trait Outcome: IntoResult {}

impl<R: IntoResult> Outcome for R {}

pub trait IntoResult {
    fn into_result(self) -> Result<(), Box<dyn Error>>;
}

impl IntoResult for () {
    fn into_result(self) -> Result<(), Box<dyn Error>> {
        Ok(())
    }
}

// With one error type only, the compiler infers it for a closure's `Ok(())`.
impl IntoResult for Result<(), Box<dyn Error>> {
    fn into_result(self) -> Self {
        self
    }
}
