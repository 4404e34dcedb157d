//! Where the figures come from.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::{Marks, SystemClock, Timestamp};
use kastellan_sampler::{ListQuery, Sampler, SamplerError, SamplerResult};
use serde::de::DeserializeOwned;

use crate::exit::bad_input;
use crate::output;
use crate::session::{self, Session};
use crate::target::Target;

pub enum Source {
    Server { session: Session, cluster: String },
    Live { sampler: Arc<Sampler>, marks: Marks },
}

impl Source {
    /// With `rates_over`, it takes two live samples that far apart.
    pub async fn open(target: &Target, live: bool, rates_over: Option<Duration>) -> anyhow::Result<Self> {
        if rates_over.is_some_and(|span| span < Duration::from_secs(1)) {
            return Err(bad_input("--rates needs a second or more"));
        }
        if !live
            && rates_over.is_none()
            && let Some(session) = Session::server(target).await?
        {
            let cluster = session::escape(&session.cluster().await?);
            return Ok(Self::Server { session, cluster });
        }
        let direct = target.direct()?;
        let sampler =
            Sampler::open(&direct.name, direct.cluster, &direct.config, Arc::new(SystemClock), None).await?;
        sampler.sample().await?;
        if let Some(span) = rates_over {
            tokio::time::sleep(span).await;
            sampler.sample().await?;
        }
        let marks = session::remembered_marks(target, sampler.summary().cluster_id.as_ref()).await?;
        Ok(Self::Live { sampler, marks })
    }

    /// For a live sample; a server adds its own.
    pub fn marks(&self) -> &Marks {
        static NONE: Marks = Marks::new();
        if let Self::Live { marks, .. } = self { marks } else { &NONE }
    }

    /// `path` is what follows the cluster's name in the route that `local` serves.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        local: impl AsyncFnOnce(&Sampler) -> SamplerResult<T>,
    ) -> anyhow::Result<T> {
        match self {
            Self::Server { session, cluster } => session.get(&format!("/v1/clusters/{cluster}{path}")).await,
            Self::Live { sampler, .. } => local(sampler).await.map_err(|error| match error {
                SamplerError::Invalid(_) | SamplerError::NotFound(_) => bad_input(error),
                _ => error.into(),
            }),
        }
    }

    pub fn note_age(&self, sampled_at: Option<Timestamp>) {
        if let (Self::Server { .. }, Some(at)) = (self, sampled_at) {
            output::note(format_args!(
                "Sampled by the server {}.",
                output::ago(at).replace("now", "just now")
            ));
        }
    }
}

pub fn query_string(query: &ListQuery) -> String {
    let limit = query.limit.map(|limit| limit.to_string());
    let fields =
        [("search", &query.search), ("sort", &query.sort), ("cursor", &query.cursor), ("limit", &limit)];
    let given =
        fields.iter().filter_map(|(key, value)| Some(format!("{key}={}", session::escape(value.as_ref()?))));
    given.collect::<Vec<_>>().join("&")
}
