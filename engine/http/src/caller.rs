//! Who makes a request, and what they may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use kastellan_config::{Role, Token};
use kastellan_records::Trigger;

use crate::problem::{Answer, Problem};
use crate::{Me, RoleName};

/// Put one in a request's extensions to vouch for it: it then needs no token and meets no rate limit.
#[derive(Clone, Debug)]
pub struct Caller(pub(crate) Identity);

#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// Someone who can open the data folder, and so could run the engine themselves.
    Local(Arc<str>),
    /// Someone on loopback, where the config has no tokens.
    Anonymous,
    Token(Arc<Token>),
}

impl Caller {
    /// The command line, run by a user who has access to the data folder.
    pub fn local(user: &str) -> Self {
        Self(Identity::Local(user.into()))
    }

    pub(crate) fn name(&self) -> &str {
        match &self.0 {
            Identity::Local(user) => user,
            Identity::Anonymous => "anonymous",
            Identity::Token(token) => &token.name,
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.0, Identity::Local(_))
    }

    pub(crate) fn trigger(&self) -> Trigger {
        if self.is_local() { Trigger::Cli } else { Trigger::Http }
    }

    pub(crate) fn token(&self) -> Option<&Token> {
        match &self.0 {
            Identity::Token(token) => Some(token),
            _ => None,
        }
    }

    fn role(&self) -> Role {
        self.token().map_or(Role::Admin, |token| token.role)
    }

    pub(crate) fn jobs(&self) -> Option<&Vec<String>> {
        self.token()?.jobs.as_ref()
    }

    pub(crate) fn clusters(&self) -> Option<&Vec<String>> {
        self.token()?.clusters.as_ref()
    }

    /// A token that is limited to some jobs sees no ad-hoc run.
    pub(crate) fn sees_job(&self, job: Option<&str>) -> bool {
        self.jobs().is_none_or(|jobs| jobs.iter().any(|own| Some(own.as_str()) == job))
    }

    pub(crate) fn sees_cluster(&self, cluster: &str) -> bool {
        self.clusters().is_none_or(|clusters| clusters.iter().any(|own| own == cluster))
    }

    pub(crate) fn needs(&self, role: Role) -> Answer<()> {
        if self.role() >= role {
            return Ok(());
        }
        let (own, needed) = (RoleName::from(self.role()), RoleName::from(role));
        Err(Problem::forbidden(format!("token {} has the role {own}, and this needs {needed}", self.name())))
    }

    pub(crate) fn needs_job(&self, job: Option<&str>) -> Answer<()> {
        if self.sees_job(job) { Ok(()) } else { Err(self.limited("jobs", self.jobs())) }
    }

    pub(crate) fn needs_cluster(&self, cluster: &str) -> Answer<()> {
        if self.sees_cluster(cluster) { Ok(()) } else { Err(self.limited("clusters", self.clusters())) }
    }

    /// For what reaches every job and cluster, such as the policies.
    pub(crate) fn needs_everything(&self) -> Answer<()> {
        self.needs_job(None)?;
        self.clusters().map_or(Ok(()), |own| Err(self.limited("clusters", Some(own))))
    }

    fn limited(&self, what: &str, own: Option<&Vec<String>>) -> Problem {
        let own = own.map(|names| names.join(", ")).unwrap_or_default();
        Problem::forbidden(format!("token {} is limited to the {what} [{own}]", self.name()))
    }

    pub(crate) fn describe(&self) -> Me {
        Me {
            name: self.name().to_owned(),
            role: self.role().into(),
            jobs: self.jobs().cloned(),
            clusters: self.clusters().cloned(),
            authenticated: !matches!(self.0, Identity::Anonymous),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            standby: None,
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Problem::internal("this route has no guard"))
    }
}
