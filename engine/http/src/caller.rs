//! Who makes a request, and what they may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use kastellan_config::{Rights, Role, Token};
use kastellan_model::Grants;
use kastellan_records::Trigger;

use crate::problem::{Answer, Problem};
use crate::{Me, RoleName, RoleScope};

/// Put one in a request's extensions to vouch for it: it then needs no token and meets no rate limit.
///
/// A person may match several rules, and one of them alone must allow a request. So a check gives back the caller with
/// only the rights that passed it, and the next check is made on that.
#[derive(Clone, Debug)]
#[must_use = "make the next check on this caller, or one rule's role could be used on another's cluster"]
pub struct Caller {
    pub(crate) identity: Identity,
    name: Arc<str>,
    /// Never empty.
    rights: Vec<Arc<Rights>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// Someone who can open the data folder, and so could run the engine themselves.
    Local,
    /// Someone on loopback, where the server is not guarded.
    Anonymous,
    Token(Arc<str>),
    /// By the sign-on provider's id for them, since names may change or be shared.
    Person(Arc<str>),
}

impl Caller {
    /// The command line, run by a user who has access to the data folder.
    pub fn local(user: &str) -> Self {
        Self::unlimited(Identity::Local, user)
    }

    pub(crate) fn anonymous() -> Self {
        Self::unlimited(Identity::Anonymous, "anonymous")
    }

    fn unlimited(identity: Identity, name: &str) -> Self {
        let rights = Rights { role: Role::Admin, jobs: None, clusters: None, grants: Grants::default() };
        Self { identity, name: name.into(), rights: vec![Arc::new(rights)] }
    }

    pub(crate) fn token(token: &Token) -> Self {
        let name: Arc<str> = token.name.as_str().into();
        Self { identity: Identity::Token(name.clone()), name, rights: vec![Arc::new(token.into())] }
    }

    /// `None` if they have no rights. No token's name has a colon, so nobody can pass for one.
    pub(crate) fn person(subject: &str, name: &str, rights: Vec<Arc<Rights>>) -> Option<Self> {
        let (identity, name) = (Identity::Person(subject.into()), format!("sso:{name}").into());
        (!rights.is_empty()).then_some(Self { identity, name, rights })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        match &self.identity {
            Identity::Person(subject) => Some(subject),
            _ => None,
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.identity == Identity::Local
    }

    pub(crate) fn trigger(&self) -> Trigger {
        if self.is_local() { Trigger::Cli } else { Trigger::Http }
    }

    pub(crate) fn rights(&self) -> impl Iterator<Item = &Rights> {
        self.rights.iter().map(Arc::as_ref)
    }

    fn rights_on(&self, cluster: &str) -> impl Iterator<Item = &Rights> {
        self.rights().filter(move |rights| covers(&rights.clusters, Some(cluster)))
    }

    /// `None` for all.
    pub(crate) fn jobs_on(&self, cluster: &str) -> Option<Vec<String>> {
        union(self.rights_on(cluster).map(|rights| &rights.jobs))
    }

    /// `None` for a caller whom no token or rule limits.
    pub(crate) fn grants_on(&self, cluster: &str) -> Option<Grants> {
        if matches!(self.identity, Identity::Local | Identity::Anonymous) {
            return None;
        }
        let mut all = Grants::default();
        for (kind, topics) in self.rights_on(cluster).flat_map(|rights| &rights.grants.0) {
            let known = &mut all.0.entry(*kind).or_default().0;
            known.extend(topics.0.iter().filter(|it| !known.contains(it)).cloned().collect::<Vec<_>>());
        }
        Some(all)
    }

    pub(crate) fn sees_cluster(&self, cluster: &str) -> bool {
        self.rights_on(cluster).next().is_some()
    }

    pub(crate) fn needs(&self, role: Role) -> Answer<Self> {
        self.keep(|rights| rights.role >= role).ok_or_else(|| {
            let (own, needed) = (RoleName::from(self.strongest().role), RoleName::from(role));
            Problem::forbidden(format!("{} has the role {own}, and this needs {needed}", self.title()))
        })
    }

    /// `None` is an ad-hoc run, which a caller who is limited to some jobs does not see.
    pub(crate) fn needs_job(&self, job: Option<&str>) -> Answer<Self> {
        self.keep(|rights| covers(&rights.jobs, job)).ok_or_else(|| self.limited("jobs", |it| &it.jobs))
    }

    /// The last check of a request.
    pub(crate) fn needs_cluster(&self, cluster: &str) -> Answer<()> {
        if self.sees_cluster(cluster) { Ok(()) } else { Err(self.limited("clusters", |it| &it.clusters)) }
    }

    /// The last check of a request that reaches every job and cluster, such as one for the policies.
    pub(crate) fn needs_everything(&self) -> Answer<()> {
        let caller = self.needs_job(None)?;
        let is_unlimited = caller.rights().any(|rights| rights.clusters.is_none());
        if is_unlimited { Ok(()) } else { Err(caller.limited("clusters", |it| &it.clusters)) }
    }

    fn keep(&self, passes: impl Fn(&Rights) -> bool) -> Option<Self> {
        let rights: Vec<_> = self.rights.iter().filter(|rights| passes(rights)).cloned().collect();
        (!rights.is_empty()).then(|| Self {
            identity: self.identity.clone(),
            name: self.name.clone(),
            rights,
        })
    }

    fn strongest(&self) -> &Rights {
        let strength = |it: &&Rights| (it.role, it.jobs.is_none(), it.clusters.is_none());
        self.rights().max_by_key(strength).expect("a caller has rights")
    }

    fn title(&self) -> String {
        if self.subject().is_some() { self.name.to_string() } else { format!("token {}", self.name) }
    }

    fn limited(&self, what: &str, limit: impl Fn(&Rights) -> &Option<Vec<String>>) -> Problem {
        let own = union(self.rights().map(limit)).unwrap_or_default().join(", ");
        // Another of a person's rules may reach further, with a lower role.
        let when = if self.subject().is_some() { "for this request, " } else { "" };
        Problem::forbidden(format!("{when}{} is limited to the {what} [{own}]", self.title()))
    }

    pub(crate) fn describe(&self, anonymous_grants: &Grants) -> Me {
        let scope = |it: &Rights| RoleScope {
            role: it.role.into(),
            jobs: it.jobs.clone(),
            clusters: it.clusters.clone(),
            grants: match self.identity {
                Identity::Local => None,
                Identity::Anonymous => Some(anonymous_grants.clone()),
                Identity::Token(_) | Identity::Person(_) => Some(it.grants.clone()),
            },
        };
        let RoleScope { role, jobs, clusters, .. } = scope(self.strongest());
        Me {
            name: self.name().to_owned(),
            role,
            jobs,
            clusters,
            roles: self.rights().map(scope).collect(),
            authenticated: self.identity != Identity::Anonymous,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            standby: None,
            config_refusal: None,
        }
    }
}

fn covers(limit: &Option<Vec<String>>, name: Option<&str>) -> bool {
    limit.as_ref().is_none_or(|names| names.iter().any(|own| Some(own.as_str()) == name))
}

/// `None` if any of them is no limit.
fn union<'a>(limits: impl Iterator<Item = &'a Option<Vec<String>>>) -> Option<Vec<String>> {
    let limits: Vec<_> = limits.map(Option::as_ref).collect::<Option<_>>()?;
    let mut seen = BTreeSet::new();
    Some(limits.into_iter().flatten().filter(|name| seen.insert(*name)).cloned().collect())
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Problem::internal("this route has no guard"))
    }
}
