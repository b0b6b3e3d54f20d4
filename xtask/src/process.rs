//! Running other programs: checked, captured, or against a deadline.

use std::io::Read;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// The program and its arguments, for people to read.
pub(crate) fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot start `{}`", command.get_program().display()))
}

pub(crate) fn require_success(command: &Command, status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

/// Runs `command` to a successful end.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = spawn(command)?.wait()?;
    require_success(command, status)
}

/// Runs `command` to a successful end, and returns its standard output.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    read_within(command, Duration::MAX)
}

/// As [`read`], giving up after `timeout`.
pub(crate) fn read_within(command: &mut Command, timeout: Duration) -> Result<String> {
    let mut child = spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()))?;
    let mut pipe = child.stdout.take().expect("piped just above");
    let reader = thread::spawn(move || {
        let mut text = String::new();
        pipe.read_to_string(&mut text).map(|_| text)
    });
    require_success(command, wait(child, timeout)?)?;
    Ok(reader.join().expect("reading does not panic")?)
}

/// Runs `command`, giving up after `timeout`.
pub(crate) fn status_within(command: &mut Command, timeout: Duration) -> Result<ExitStatus> {
    wait(spawn(command)?, timeout)
}

fn wait(mut child: Child, timeout: Duration) -> Result<ExitStatus> {
    if let Some(status) = poll(&mut child, timeout)? {
        return Ok(status);
    }
    // Asked politely, a launcher takes its ranks and their files with it.
    kill_process(Pid::from_child(&child), Signal::TERM)?;
    if poll(&mut child, Duration::from_secs(10))?.is_none() {
        child.kill()?;
        child.wait()?;
    }
    bail!("the job was stopped at its timeout of {timeout:?}")
}

fn poll(child: &mut Child, limit: Duration) -> Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || start.elapsed() > limit {
            return Ok(status);
        }
        // Rarely, once the job is under way, so as not to disturb a benchmark.
        thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(250)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_overruns_is_stopped() {
        let outcome = status_within(Command::new("sleep").arg("600"), Duration::from_millis(10));
        assert!(outcome.unwrap_err().to_string().contains("timeout of 10ms"));
    }

    #[test]
    fn output_comes_only_from_a_successful_program() {
        assert_eq!(read(Command::new("echo").arg("$HOME; x")).unwrap(), "$HOME; x\n");
        assert!(read(&mut Command::new("false")).is_err());
    }
}
