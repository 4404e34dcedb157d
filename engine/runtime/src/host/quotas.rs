//! Lasting quotas, and overrides that end by themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::{HostResult, QuotaOverride};
use kastellan_model::{GrantKind, Metadata, Quota, QuotaChange, QuotaEntity, QuotaName};
use kastellan_records::{ActionKind, Lease, Resource, Setting, Write};

use super::{StepHost, invalid};
use crate::actions::Intent;
use crate::settings;

const LONGEST: Duration = Duration::from_secs(31 * 86_400);

fn checked(entity: QuotaEntity, key: &str, value: Option<f64>) -> HostResult<(Setting, Option<String>)> {
    let plain = |text: &str| !text.is_empty() && text.len() <= 1_000 && !text.contains(char::is_control);
    let plain_part = |(kind, name): (&String, &QuotaName)| {
        plain(kind) && !matches!(name, QuotaName::Named(it) if !plain(it))
    };
    if entity.0.is_empty() || !entity.0.iter().all(plain_part) || !plain(key) {
        return Err(invalid(format!(
            "the quota {key:?} of {:?} has a name that is empty or not printable",
            entity.to_string()
        )));
    }
    let setting = Setting::quota(entity, key);
    match value {
        Some(value) if !(value.is_finite() && value > 0.0) => {
            Err(invalid(format!("{setting} must be above 0, not {value}")))
        }
        _ => Ok((setting, value.map(|value| value.to_string()))),
    }
}

impl StepHost {
    pub(super) fn overrides(&self) -> Vec<QuotaOverride> {
        let of = |lease: &Lease| {
            let Resource::Quota(entity) = lease.setting.resource.clone() else { return None };
            Some(QuotaOverride {
                quota: Quota { entity, key: lease.setting.key.clone(), value: lease.value.parse().ok()? },
                beneath: lease.original.as_ref().and_then(|value| value.parse().ok()),
                until: lease.expires_at?,
            })
        };
        let state = self.run.cluster.state();
        let leases = state.leases.values().chain(&state.foreign_overrides);
        // One that is being undone still hides the lasting quota.
        let by_setting: BTreeMap<&Setting, &Lease> = leases.map(|lease| (&lease.setting, lease)).collect();
        by_setting.into_values().filter_map(of).collect()
    }

    /// A run that may change quotas must be able to tell other Kastellans' overrides from lasting values.
    pub(super) async fn read_quotas(&self) -> HostResult<Vec<Quota>> {
        let cluster = &self.run.cluster;
        if self.run.spec.grants.has(GrantKind::Quotas) {
            self.runner.end_foreign_overrides(cluster).await?;
        }
        Ok(cluster.kafka()?.quotas().await?)
    }

    pub(super) async fn change_quotas(&self, changes: Vec<QuotaChange>) -> HostResult<()> {
        self.granted_everywhere(GrantKind::Quotas)?;
        let changes = changes.into_iter().map(|change| checked(change.entity, &change.key, change.value));
        let changes: BTreeMap<Setting, Option<String>> = changes.collect::<HostResult<_>>()?;
        let acting = self.begin_change().await?;
        let kafka = self.run.cluster.kafka()?;
        let mut current = settings::read(&*kafka, &Metadata::default(), changes.keys()).await?;
        let mut foreign = acting.foreign_overrides().await?;
        let (mut intents, mut direct) = (Vec::new(), Vec::new());
        let (mut deferred, mut leases, mut amendments) = (Vec::new(), Vec::new(), Vec::new());
        for (setting, value) in changes {
            let (own, theirs) =
                (self.run.cluster.state().leases.get(&setting).cloned(), foreign.remove(&setting));
            let before = match own.as_ref().or(theirs.as_ref().map(|record| &record.lease)) {
                Some(lease) => lease.original.clone(),
                None => current.remove(&setting).transpose()?.flatten(),
            };
            let intent = Intent::setting(ActionKind::Quota, &setting, before.as_deref(), value.as_deref());
            match (own, theirs) {
                _ if before == value => {}
                (Some(lease), _) => {
                    deferred.push(intent);
                    leases.push(Write::Lease {
                        cluster: self.run.cluster.name.clone(),
                        lease: lease.over(value),
                    });
                }
                (None, Some(record)) => {
                    deferred.push(intent);
                    amendments.push((record, value));
                }
                (None, None) => {
                    intents.push(intent);
                    direct.push((setting, value));
                }
            }
        }
        if intents.is_empty() && deferred.is_empty() {
            return Ok(());
        }
        self.approved(&[intents.as_slice(), &deferred].concat()).await?;
        if !deferred.is_empty() {
            let outcomes = vec![Ok(()); deferred.len()];
            let actions = acting.draft(&self.run, deferred, Some("takes effect when the override ends"));
            acting.amend(amendments).await?;
            leases.push(crate::actions::marked(&self.run, actions, &outcomes));
            acting.commit(Some(&self.run), leases).await?;
            self.run.cluster.state().ledger_behind = true;
        }
        if !direct.is_empty() {
            let send = async { Ok(settings::write(&*kafka, &direct).await) };
            acting.perform(&self.run, intents, send).await?.into_iter().collect::<Result<(), _>>()?;
        }
        // A new quota may outrank an override.
        acting.keep_overrides_binding().await?;
        acting.publish().await
    }

    pub(super) async fn lease_quota(&self, quota: Quota, period: Duration) -> HostResult<()> {
        self.granted_everywhere(GrantKind::Quotas)?;
        if period.is_zero() || period > LONGEST {
            return Err(invalid("an override may last for up to 31 days"));
        }
        let (setting, _) = checked(quota.entity, &quota.key, Some(quota.value))?;
        let acting = self.begin_change().await?;
        let plan = acting.plan_override(&self.run, &setting, quota.value, self.runner.after(period)).await?;
        self.approved(&plan.intents()).await?;
        acting.take_override(&self.run, plan).await
    }
}
