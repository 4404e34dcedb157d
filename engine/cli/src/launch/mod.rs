//! Starts a run and sees it to its end, wherever the engine is.

mod follow;
mod for_real;
mod overrides;
mod rollout;
pub mod settings;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use base64::Engine as _;
use kastellan_catalog::{Catalog, Entry, Listing};
use kastellan_model::host::Level;
use kastellan_model::{Grants, Guardrail, Timestamp};
use kastellan_records::{Event, RunId, RunState};
use kastellan_runtime::{RunOutcome, RunSummary, RunView, Settings};
use kastellan_schedule::{Windows, parse_timezone};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::follow::{Stance, follow, show_progress};
pub use self::overrides::see_out;
pub use self::rollout::see_rollout_out;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::session::{self, Session, escape};
use crate::signals::Signals;
use crate::target::{Target, read_file};

/// The log of a simulated three-day run is no reading.
const MAX_DRY_RUN_WARNINGS: usize = 20;

/// A run that is not a job's.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A name, or the path of a component.
    pub policy: String,
    pub settings: Settings,
    pub dry_run: bool,
    pub grants: Grants,
    pub accept_offline: Vec<String>,
    pub relax: Vec<Guardrail>,
    pub start_at: Option<Timestamp>,
    pub windows: Vec<String>,
    pub timezone: Option<String>,
    pub preempt: bool,
    /// Leaves the run to the server once it is stored.
    pub detach: bool,
}

/// A policy's name has neither a dot nor a slash.
fn names_file(policy: &str) -> bool {
    policy.contains(['/', '.'])
}

/// Compiles the component that `policy` names, if it names one.
pub async fn component(policy: &str, catalog: &Catalog) -> anyhow::Result<Option<Arc<Entry>>> {
    if !names_file(policy) {
        return Ok(None);
    }
    let entry = catalog.load(read_file(Path::new(policy))?.into()).await;
    entry.map(Some).map_err(|error| bad_input(format_args!("{policy}: {error}")))
}

/// A run that the command has stopped following: nearly always because it has ended.
pub struct Followed {
    pub view: RunView,
    /// Those of a dry run, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    left: Option<RunOutcome>,
}

/// What a run has done, if it ended before its work did.
pub async fn left_by(session: &Session, run: &RunSummary) -> anyhow::Result<Option<RunOutcome>> {
    if run.dry_run || !matches!(run.state, RunState::Failed | RunState::Cancelled) {
        return Ok(None);
    }
    session.get(&format!("/v1/runs/{}/outcome", run.id)).await.map(Some)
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
            if session.prints_all() && view.action_count > view.actions.len() as u64 {
                view.actions = session.list(&format!("/v1/runs/{id}/actions?limit=10000")).await?;
            }
            let cluster = &view.summary.cluster;
            if view.action_count > 0
                && let Some(why) = session.frozen(cluster).await?
            {
                output::note(format_args!(
                    "warning: cluster {cluster} is frozen ({why}), so a real run would make no change now"
                ));
            }
        }
        Ok(Self { left: left_by(session, &view.summary).await?, view, files })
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
    let zone = parse_timezone(request.timezone.as_deref().unwrap_or("UTC")).map_err(bad_input)?;
    Windows::parse(&request.windows, zone).map_err(bad_input)?;
    let catalog = target.catalog(&target.load_config()?);
    if !request.dry_run && target.snapshot.is_none() {
        let submit = async |session: &Session| {
            session.admit_others();
            submit(session, component(&request.policy, &catalog).await?, request).await
        };
        return session::with(target, submit).await;
    }
    let request = Request { dry_run: true, detach: false, ..request };
    // A server knows the cluster's traffic and history.
    let (entry, session) = match Session::server(target).await? {
        Some(session) => (component(&request.policy, &catalog).await?, session),
        None => {
            let compile = async {
                if !names_file(&request.policy) {
                    catalog.get(&request.policy).await.map_err(bad_input)?;
                }
                component(&request.policy, &catalog).await
            };
            // Compiling a policy and reading a large cluster take about as long as each other.
            tokio::try_join!(biased; compile, Session::on_copy(target, catalog.clone()))?
        }
    };
    let run = submit(&session, entry, request).await?;
    show_warnings(&session, &run.view.summary).await?;
    Ok(run)
}

async fn show_warnings(session: &Session, run: &RunSummary) -> anyhow::Result<()> {
    let log: Vec<Event> = session.list(&format!("/v1/runs/{}/events?limit=10000", run.id)).await?;
    let told = |message: &str| run.error.as_ref().is_some_and(|error| message.contains(&error.message));
    let warnings = log.iter().filter(|event| event.level >= Level::Warn && !told(&event.message));
    warnings
        .take(MAX_DRY_RUN_WARNINGS)
        .for_each(|event| output::note(format_args!("warning: {}", event.message)));
    Ok(())
}

async fn submit(
    session: &Session,
    component: Option<Arc<Entry>>,
    mut request: Request,
) -> anyhow::Result<Followed> {
    if request.detach && !session.is_served() {
        return Err(bad_input("--detach needs a server to finish the run; start one with `kastellan serve`"));
    }
    let mut body = json!({
        "cluster": session.cluster().await?,
        "dry_run": request.dry_run,
        "grants": request.grants,
        "accept_offline": request.accept_offline,
        "relax": request.relax,
        "start_at": request.start_at,
        "windows": request.windows,
        "timezone": request.timezone,
        "preempt": request.preempt,
    });
    match component {
        Some(entry) => {
            body["component"] = base64::engine::general_purpose::STANDARD.encode(&entry.component).into();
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
    start_as(session, path, body, wait, Stance::Started).await
}

pub async fn start_as(
    session: &Session,
    path: &str,
    body: &Value,
    wait: bool,
    stance: Stance,
) -> anyhow::Result<Followed> {
    if session.is_transient() {
        // Nothing needs cleaning up, so a signal may end the process.
        let Accepted { id } = session.post(path, body).await?;
        show_progress(session, id).await?;
        return Followed::fetch(session, id).await;
    }
    let mut signals = Signals::catch()?;
    session.admit_others();
    let Accepted { id } = session.post(path, body).await?;
    if wait || !session.is_served() {
        follow(session, id, stance, &mut signals).await?;
    }
    let run = Followed::fetch(session, id).await?;
    see_out(session, &run.view, &mut signals).await?;
    Ok(run)
}

/// The result as `kastellan run` prints it, as text or JSON.
pub fn print(target: &Target, run: &Followed) -> anyhow::Result<Exit> {
    if target.json {
        output::json(&run.view)?;
    } else {
        output::line(output::run::outcome(&run.view, run.left.as_ref(), target.detail()))?;
        for_real::offer(target, &[&run.view.summary])?;
    }
    Ok(run.exit())
}

/// As [`print`], for a command that was not asked to wait: a run that is under way is a success.
pub fn print_started(target: &Target, run: &Followed, waited: bool) -> anyhow::Result<Exit> {
    let exit = print(target, run)?;
    Ok(if waited || run.view.summary.state.is_final() { exit } else { Exit::Success })
}
