//! Reads a file that a user has named. It may be a device or a pipe, and may never end.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::Bytes;

/// The limit of a config, a secret, a properties file, a key or a certificate.
pub const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// The limit of a plan, a snapshot, settings or a scenario.
pub const MAX_DATA_BYTES: u64 = 256 << 20;

/// Long enough for the command before the pipe to read a large cluster.
const PIPE_TIME: Duration = Duration::from_secs(60);

pub fn read(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let found = fs::metadata(path)?;
    if found.len() > max_bytes {
        return Err(too_large(max_bytes));
    }
    let path = path.to_owned();
    // Even opening a pipe waits for its writer.
    let read = move || read_up_to(File::open(path)?, max_bytes);
    if found.is_file() { read() } else { within(PIPE_TIME, read) }
}

/// Someone who types is given all the time that they need.
pub fn read_stdin(max_bytes: u64) -> io::Result<Vec<u8>> {
    let read = move || read_up_to(io::stdin(), max_bytes);
    if io::stdin().is_terminal() { read() } else { within(PIPE_TIME, read) }
}

fn read_up_to(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if length as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

fn too_large(max_bytes: u64) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than the limit of {}", Bytes(max_bytes)))
}

/// A read cannot be interrupted, so one that is late is left behind on its thread.
fn within(
    time: Duration,
    read: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static,
) -> io::Result<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(read())))?;
    receiver.recv_timeout(time).unwrap_or_else(|_| {
        let message = format!("it has not ended within the limit of {} s", time.as_secs());
        Err(io::Error::new(ErrorKind::TimedOut, message))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_reach_its_limit_and_not_pass_it() {
        assert_eq!(read_up_to(io::repeat(0).take(1 << 20), 1 << 20).unwrap().len(), 1 << 20);
        let refusal = read(Path::new("/dev/zero"), 1 << 20).unwrap_err();
        assert_eq!(refusal.to_string(), "it is larger than the limit of 1.0 MB");
    }

    #[test]
    fn a_pipe_that_stays_open_is_given_up() {
        let (reader, _writer) = io::pipe().unwrap();
        let refusal = within(Duration::ZERO, || read_up_to(reader, 1 << 20)).unwrap_err();
        assert_eq!(refusal.to_string(), "it has not ended within the limit of 0 s");
    }
}
