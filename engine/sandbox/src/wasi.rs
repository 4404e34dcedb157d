//! The WASI that Python and JavaScript need: clocks, random numbers, and output that goes to the run's log.
//! It has no files, environment, sockets or sleep.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use kastellan_model::host::Level;
use kastellan_model::policy::Fault;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{HostWallClock, WasiCtx, WasiCtxView, WasiView};

use crate::guest::Guest;
use crate::meter::Meter;

/// A longer line is logged in parts.
const MAX_LINE_BYTES: usize = 8 << 10;
const MAX_WRITE_BYTES: usize = 64 << 10;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const KEPT_ERROR_BYTES: usize = 4 << 10;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    linker.allow_shadowing(false);
    Ok(())
}

pub struct Wasi {
    context: WasiCtx,
    stdout: Output,
    stderr: Output,
}

impl Wasi {
    fn new(meter: &Arc<Meter>) -> Self {
        let output = |level| Output { meter: meter.clone(), level, text: Arc::default() };
        let (stdout, stderr) = (output(Level::Info), output(Level::Warn));
        let context = WasiCtx::builder()
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .wall_clock(RunClock(meter.clone()))
            .max_random_size(MAX_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        Self { context, stdout, stderr }
    }

    /// Logs any line that has no end yet.
    pub fn flush(&self) {
        for output in [&self.stdout, &self.stderr] {
            output.end_line(&mut output.text.lock());
        }
    }

    /// The end of standard error, where an interpreter explains its crash.
    pub fn last_errors(&self) -> String {
        String::from_utf8_lossy(&self.stderr.text.lock().tail).trim().to_owned()
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| Wasi::new(&self.meter));
        WasiCtxView { ctx: &mut wasi.context, table: &mut self.table }
    }
}

/// With no timer to wait for, no WASI call can block.
impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let nanos = when.saturating_sub(self.now()?);
        self.subscribe_duration(nanos)
    }

    fn subscribe_duration(&mut self, nanos: u64) -> wasmtime::Result<Resource<DynPollable>> {
        if nanos > 0 {
            let message = "the policy tried to sleep; to wait, end the step with `again` and a delay";
            return Err(Fault::TimeLimit(message.to_owned()).into());
        }
        self.clocks().subscribe_duration(0)
    }
}

/// The run's own time, so that a language's date functions follow the virtual clock of a dry run.
struct RunClock(Arc<Meter>);

impl HostWallClock for RunClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        let now = self.0.host.as_ref().map_or_else(SystemTime::now, |host| host.now().into());
        now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

#[derive(Clone)]
struct Output {
    meter: Arc<Meter>,
    level: Level,
    text: Arc<Mutex<Text>>,
}

#[derive(Default)]
struct Text {
    line: Vec<u8>,
    tail: Vec<u8>,
}

impl Output {
    fn append(&self, bytes: &[u8]) -> Result<(), Fault> {
        let mut text = self.text.lock();
        text.tail.extend_from_slice(bytes);
        let excess = text.tail.len().saturating_sub(KEPT_ERROR_BYTES);
        text.tail.drain(..excess);
        for &byte in bytes {
            let starts_character = byte & 0xc0 != 0x80;
            let full = text.line.len() >= MAX_LINE_BYTES + if starts_character { 0 } else { 3 };
            if byte == b'\n' || full {
                self.meter.count_call()?;
                self.end_line(&mut text);
            }
            if byte != b'\n' {
                text.line.push(byte);
            }
        }
        self.meter.check()
    }

    fn end_line(&self, text: &mut Text) {
        if let Some(host) = self.meter.host.as_ref().filter(|_| !text.line.is_empty()) {
            host.log(self.level, String::from_utf8_lossy(&text.line).trim_end_matches('\r'));
        }
        text.line.clear();
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > MAX_WRITE_BYTES {
            return Err(StreamError::trap("the policy wrote more than its output stream permitted"));
        }
        self.append(&bytes).map_err(|fault| StreamError::Trap(fault.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
