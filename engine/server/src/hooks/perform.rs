//! Makes one call, in bounded time and with bounded output.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use kastellan_input::Span;
use kastellan_model::hooks::HookReply;
use kastellan_runtime::HookFault;
use reqwest::header::{HeaderMap, HeaderName};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::Outcome;
use super::task::{Task, Work};

const OUTPUT_BYTES: usize = 256 << 10;
/// Read beyond that, so that a secret that straddles the cut is still found.
const READ_BYTES: usize = 2 * OUTPUT_BYTES;
/// Of the output that a failure quotes.
const QUOTED_BYTES: usize = 500;
/// A daemon that the command has started may keep its pipes open for good.
const DRAIN_TIME: Duration = Duration::from_millis(200);

fn fault(cause: impl ToString, outcome_unknown: bool) -> HookFault {
    HookFault { cause: cause.to_string(), outcome_unknown }
}

/// Reads to the end, so that the writer never blocks, and keeps the beginning.
async fn collect(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut pipe), mut chunk) = (pipe, [0; 8 << 10]) else { return };
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(chunk[..read].iter().take(READ_BYTES.saturating_sub(kept.len())));
    }
}

impl Task {
    pub async fn perform(&self) -> Outcome {
        match &self.work {
            Work::Command { program, arguments, folder, env } => {
                self.run(program, arguments, folder, env).await
            }
            Work::Http { url, method, headers, body } => {
                self.request(url, method, headers, body.clone()).await
            }
        }
    }

    fn clean(&self, bytes: &[u8]) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[secret]");
        let mut text = self.secrets.iter().fold(String::from_utf8_lossy(bytes).into_owned(), hide);
        text.truncate(text.floor_char_boundary(OUTPUT_BYTES));
        text
    }

    fn reply(&self, status: i32, failure: Option<String>, output: &[u8], errors: &[u8]) -> Outcome {
        if self.needs_whole_output && output.len() > OUTPUT_BYTES {
            return Err(fault(format_args!("its answer is longer than {OUTPUT_BYTES} bytes"), false));
        }
        let (output, errors) = (self.clean(output), self.clean(errors));
        let said = if errors.trim().is_empty() { output.trim() } else { errors.trim() };
        let said = &said[said.ceil_char_boundary(said.len().saturating_sub(QUOTED_BYTES))..];
        let failure = failure.map(|cause| if said.is_empty() { cause } else { format!("{cause}: {said}") });
        Ok(HookReply { status, failure, output })
    }

    async fn run(
        &self,
        program: &Path,
        arguments: &[String],
        folder: &Path,
        env: &BTreeMap<String, String>,
    ) -> Outcome {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir(folder).env_clear().envs(env).process_group(0).kill_on_drop(true);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| fault(format_args!("cannot run {}: {error}", program.display()), false))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let ended = {
            let pipes =
                (collect(child.stdout.take(), &mut output), collect(child.stderr.take(), &mut errors));
            let mut reading =
                std::pin::pin!(futures::future::maybe_done(futures::future::join(pipes.0, pipes.1)));
            let mut waiting = std::pin::pin!(timeout(self.timeout, child.wait()));
            let ended = tokio::select! {
                ended = &mut waiting => ended,
                () = &mut reading => waiting.await,
            };
            let _ = timeout(DRAIN_TIME, reading).await;
            ended
        };
        let (status, failure) = match ended {
            Ok(Ok(status)) => match (status.code(), status.signal().unwrap_or_default()) {
                (Some(code), _) => (code, (code != 0).then(|| format!("it exited with {code}"))),
                (None, signal) => (128 + signal, Some(format!("it was ended by signal {signal}"))),
            },
            Ok(Err(error)) => return Err(fault(error, true)),
            Err(_) => {
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
                let cause = format!("it was killed after its timeout of {}", Span(self.timeout));
                let reply = self.reply(0, Some(cause), &output, &errors)?;
                return Err(fault(reply.failure.unwrap_or_default(), false));
            }
        };
        self.reply(status, failure, &output, &errors)
    }

    async fn request(
        &self,
        url: &str,
        method: &str,
        headers: &[(String, String)],
        body: Option<String>,
    ) -> Outcome {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let header = name.parse::<HeaderName>().ok().zip(value.parse().ok());
            let (name, value) =
                header.ok_or_else(|| fault(format_args!("its header {name} is not valid"), false))?;
            map.insert(name, value);
        }
        let method = method.parse().map_err(|error| fault(error, false))?;
        let answer = async {
            let request = kastellan_http::client(self.timeout)?.request(method, url).headers(map);
            let mut response =
                body.into_iter().fold(request, |request, body| request.body(body)).send().await?;
            let mut output = Vec::new();
            while output.len() < READ_BYTES
                && let Some(chunk) = response.chunk().await?
            {
                output.extend(chunk);
            }
            reqwest::Result::Ok((response.status(), output))
        };
        let (status, output) = answer.await.map_err(|error| {
            let was_sent = !error.is_connect() && !error.is_builder();
            fault(self.clean(kastellan_http::causes(error).as_bytes()), was_sent)
        })?;
        let failure = (!status.is_success()).then(|| match status.is_redirection() {
            true => format!("it answered {status}, and a hook follows no redirect"),
            false => format!("it answered {status}"),
        });
        self.reply(status.as_u16().into(), failure, &output, &[])
    }
}
