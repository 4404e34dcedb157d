//! A server on PostgreSQL: it stands by, takes the lead when nobody has it, and hands it over when it stops.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kastellan_http::{Installation, Leader};
use kastellan_runtime::Mode;
use kastellan_store::{Candidate, Seat, Term};
use tokio_util::sync::CancellationToken;

use crate::Node;
use crate::database::Shared;

const CAMPAIGN_EVERY: Duration = Duration::from_millis(200);
/// Another server gets its chance first.
const AFTER_A_FAILED_START: Duration = Duration::from_secs(2);
/// How long actions under way may hold up a handover. The next leader settles any that take longer.
const FINISH_TIME: Duration = Duration::from_millis(800);

/// What a leader's connections and hooks need of its term.
#[derive(Clone)]
pub(crate) struct Lead {
    pub term: Arc<Term>,
    pub shared: Arc<Shared>,
}

pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn candidate(folder: &Path, url: Option<String>) -> Candidate {
    Candidate { host: host(), data_dir: folder.display().to_string(), url }
}

/// The leader as a standby names it. `None` if that is the standby itself, about to take over, or its last process.
pub(crate) fn shown(leader: kastellan_store::Leader, own_folder: &Path) -> Option<Leader> {
    let (Candidate { host: theirs, data_dir, url }, epoch) = (leader.candidate, leader.epoch);
    let is_here = theirs == host();
    let is_loopback = |url: &str| ["://127.", "://[::1]", "://localhost"].iter().any(|it| url.contains(it));
    let (is_server, url) = (url.is_some(), url.filter(|url| is_here || !is_loopback(url)));
    (!is_here || Path::new(&data_dir) != own_folder).then_some(Leader { host: theirs, is_server, url, epoch })
}

impl Node {
    /// Until `stop`, and then hands the lead over if it has it.
    pub(crate) async fn stand_for_election(
        &self,
        shared: &Shared,
        own: &Candidate,
        stop: &CancellationToken,
    ) {
        // The last term that this process has won, until the database has heard that it is over.
        let (mut term, mut last_said) = (self.assembly().term.clone(), String::new());
        while !stop.is_cancelled() {
            if let Some(term) = term.as_ref().filter(|_| self.assembly().is_leader()) {
                if stop.run_until_cancelled(term.ended()).await.is_none() {
                    break;
                }
                let former = self.assembly();
                tokio::spawn(async move { former.close().await });
            }
            let (news, pause) = match self.campaign(shared, own, &mut term, stop).await {
                Ok(news) => (news, CAMPAIGN_EVERY),
                Err(error) if term.as_ref().is_some_and(|term| term.is_held()) => {
                    tracing::error!("this server has won the lead, and cannot take it: {error:#}");
                    resign(shared, &mut term).await.ok();
                    (None, AFTER_A_FAILED_START)
                }
                Err(error) => (Some(format!("standing by: {error:#}")), CAMPAIGN_EVERY),
            };
            if let Some(news) = news.filter(|news| *news != last_said) {
                tracing::info!("{news}");
                last_said = news;
            }
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        if term.is_some() {
            let _ = tokio::time::timeout(FINISH_TIME, self.assembly().stop()).await;
            match resign(shared, &mut term).await {
                Ok(()) => tracing::info!("handed the lead over"),
                Err(error) => tracing::warn!("the lead could not be handed over, so it runs out: {error:#}"),
            }
        }
    }

    /// For a command that leads: ends when a server has started on its database.
    pub async fn wanted_by_a_server(&self) {
        match self.assembly().term.clone() {
            Some(term) => term.wanted().await,
            None => std::future::pending().await,
        }
    }

    /// For a command that leads: leaves its runs to a server, and from then on only reads.
    pub async fn hand_over(&self) -> anyhow::Result<()> {
        let former = self.assembly();
        self.reassemble(None, Mode::Standby).await?;
        self.let_go(&former).await;
        Ok(())
    }

    /// Says how things stand.
    async fn campaign(
        &self,
        shared: &Shared,
        own: &Candidate,
        term: &mut Option<Arc<Term>>,
        stop: &CancellationToken,
    ) -> anyhow::Result<Option<String>> {
        resign(shared, term).await?;
        match shared.postgres.campaign(own).await? {
            Seat::Won(won) => {
                let won = term.insert(won);
                if stop.run_until_cancelled(won.quiet()).await.is_some() {
                    self.reassemble(Some(won.clone()), Mode::Serve).await?;
                }
                Ok(Some(format!("this server is the leader, with epoch {}", won.id.epoch)))
            }
            Seat::Taken(leader) => {
                if self.assembly().term.is_some() {
                    self.reassemble(None, Mode::Standby).await?;
                }
                let Candidate { host, data_dir, url } = leader.candidate;
                if url.is_none() {
                    shared.postgres.ask_to_hand_over(leader.epoch).await?;
                }
                Ok(Some(format!("standing by: {host}:{data_dir} is the leader, with epoch {}", leader.epoch)))
            }
            Seat::Contested => Ok(None),
        }
    }
}

async fn resign(shared: &Shared, term: &mut Option<Arc<Term>>) -> anyhow::Result<()> {
    if let Some(term) = term {
        shared.postgres.resign(term).await?;
    }
    *term = None;
    Ok(())
}
