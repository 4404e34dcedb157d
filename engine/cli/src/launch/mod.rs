//! Starts a run and sees it to its end, wherever the engine is.

mod dry;
mod follow;
mod overrides;
pub mod settings;

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine as _;
use kastellan_catalog::Listing;
use kastellan_model::{GrantKind, Grants, Guardrail, Timestamp};
use kastellan_records::{RunId, RunState};
use kastellan_runtime::{RunView, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::dry::capture;
pub use self::follow::{Stance, follow, show_progress};
pub use self::overrides::see_out;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::session::{self, Session, escape};
use crate::signals::Signals;
use crate::target::{Target, read_file};

/// A run that is not a job's.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A name, or the path of a component.
    pub policy: String,
    pub settings: Settings,
    pub dry_run: bool,
    pub grants: Vec<GrantKind>,
    pub relax: Vec<Guardrail>,
    pub start_at: Option<Timestamp>,
    pub windows: Vec<String>,
    pub timezone: Option<String>,
    pub preempt: bool,
    /// Leaves the run to the server once it is stored.
    pub detach: bool,
}

impl Request {
    /// A policy's name has neither a dot nor a slash.
    fn component(&self) -> anyhow::Result<Option<Vec<u8>>> {
        self.policy.contains(['/', '.']).then(|| read_file(Path::new(&self.policy))).transpose()
    }
}

/// A run that the command has stopped following: nearly always because it has ended.
pub struct Followed {
    pub view: RunView,
    /// Those of a dry run, by name.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Followed {
    pub async fn fetch(session: &Session, id: RunId) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct File {
            name: String,
        }
        let (mut view, mut files) =
            (session.get::<RunView>(&format!("/v1/runs/{id}")).await?, BTreeMap::new());
        if view.summary.dry_run {
            for File { name } in session.list(&format!("/v1/runs/{id}/files")).await? {
                let content = session.download(&format!("/v1/runs/{id}/files/{}", escape(&name))).await?;
                files.insert(name, content);
            }
            if view.action_count > view.actions.len() as u64 {
                view.actions = session.list(&format!("/v1/runs/{id}/actions?limit=10000")).await?;
            }
        }
        Ok(Self { view, files })
    }

    pub fn exit(&self) -> Exit {
        if self.view.summary.state == RunState::Succeeded { Exit::Success } else { Exit::Failure }
    }

    pub fn report(&self) -> &Value {
        &self.view.report
    }

    /// Why it did not succeed.
    pub fn error(&self) -> Option<&str> {
        let run = &self.view.summary;
        let cause = run.error.as_ref().map(|error| &error.message).or(run.reason.as_ref());
        let fallback = if run.state.is_final() { "the run was cancelled" } else { "the run has not ended" };
        (self.exit() == Exit::Failure).then(|| cause.map_or(fallback, String::as_str))
    }
}

/// The answer to a request that starts or steers a run.
#[derive(Deserialize)]
pub struct Accepted {
    pub id: RunId,
}

/// Shows the log and a progress bar on standard error, and writes nothing to standard output.
pub async fn run(target: &Target, request: Request) -> anyhow::Result<Followed> {
    if !request.dry_run && target.snapshot.is_none() {
        return session::with(target, async |session| submit(target, session, request).await).await;
    }
    // A server knows the cluster's traffic and history.
    match Session::server(target).await? {
        Some(session) => submit(target, &session, request).await,
        None => dry::run(target, request).await,
    }
}

async fn submit(target: &Target, session: &Session, mut request: Request) -> anyhow::Result<Followed> {
    if request.detach && !session.is_served() {
        return Err(bad_input(
            "--detach needs a server to leave the run to; start one with `kastellan serve`",
        ));
    }
    session.admit_others();
    let mut body = json!({
        "cluster": session.cluster().await?,
        "dry_run": request.dry_run,
        "grants": Grants::of(request.grants.iter().copied()),
        "relax": request.relax,
        "start_at": request.start_at,
        "windows": request.windows,
        "timezone": request.timezone,
        "preempt": request.preempt,
    });
    match request.component()? {
        Some(component) => {
            body["component"] = base64::engine::general_purpose::STANDARD.encode(&component).into();
            let entry = target.catalog(&target.load_config()?).load(component.into()).await;
            let entry = entry.map_err(|error| bad_input(format_args!("{}: {error}", request.policy)))?;
            settings::read_files(&mut request.settings, &entry.policy.description().files)?;
        }
        None => {
            read_files_for(session, &request.policy, &mut request.settings).await?;
            body["policy"] = request.policy.into();
        }
    }
    body["settings"] = request.settings.into();
    start(session, "/v1/runs", &body, !request.detach).await
}

/// Files are read here, since a server never reads one for a caller.
pub async fn read_files_for(session: &Session, policy: &str, settings: &mut Settings) -> anyhow::Result<()> {
    if settings.values().any(Value::is_string) {
        let listing: Listing = session.get(&format!("/v1/policies/{}", escape(policy))).await?;
        settings::read_files(settings, &listing.description.unwrap_or_default().files)?;
    }
    Ok(())
}

/// Posts a request that starts a run. With no server to leave it to, it is followed whatever `wait` says.
pub async fn start(session: &Session, path: &str, body: &Value, wait: bool) -> anyhow::Result<Followed> {
    let mut signals = Signals::catch()?;
    session.admit_others();
    let Accepted { id } = session.post(path, body).await?;
    if wait || !session.is_served() {
        follow(session, id, Stance::Started, &mut signals).await?;
    }
    let run = Followed::fetch(session, id).await?;
    see_out(session, &run.view, &mut signals).await?;
    Ok(run)
}

/// The result as `kastellan run` prints it, as text or JSON.
pub fn print(target: &Target, run: &Followed) -> anyhow::Result<Exit> {
    if target.json { output::json(&run.view) } else { output::line(output::run::outcome(&run.view)) }?;
    Ok(run.exit())
}

/// As [`print`], for a command that was not asked to wait: a run that is under way is a success.
pub fn print_started(target: &Target, run: &Followed, waited: bool) -> anyhow::Result<Exit> {
    let exit = print(target, run)?;
    Ok(if waited || run.view.summary.state.is_final() { exit } else { Exit::Success })
}
