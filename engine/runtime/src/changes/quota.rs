//! Lasting quotas.

use std::collections::BTreeMap;

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{ClusterResult, GrantKind, Metadata, Outcomes, QuotaChange, QuotaEntity, QuotaName};
use kastellan_records::{Action, ActionKind, Lease, Resource, Setting, Target};

use super::{invalid, values};
use crate::gate::{self, Batch, Change, Entry, Gate, Need, Request, Sent, Sight, Stop, Verdict, Wire};
use crate::leases::OverrideRecord;
use crate::runs::ActiveRun;
use crate::{Runner, settings};

pub(super) fn check_quota(entity: &QuotaEntity, key: &str, value: Option<f64>) -> HostResult<()> {
    let plain = |text: &str| !text.is_empty() && text.len() <= 1_000 && !text.contains(char::is_control);
    let plain_part = |(kind, name): (&String, &QuotaName)| {
        plain(kind) && !matches!(name, QuotaName::Named(it) if !plain(it))
    };
    if entity.0.is_empty() || !entity.0.iter().all(plain_part) || !plain(key) {
        let entity = entity.to_string();
        return Err(invalid(format!(
            "the quota {key:?} of {entity:?} has a name that is empty or not printable"
        )));
    }
    match value {
        Some(value) if !(value.is_finite() && value > 0.0) => {
            Err(invalid(format!("{} must be above 0, not {value}", Setting::quota(entity.clone(), key))))
        }
        _ => Ok(()),
    }
}

pub(crate) struct SetQuotas(pub Vec<QuotaChange>);

#[async_trait]
impl Request for SetQuotas {
    type Change = SetQuota;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Quotas)]
    }

    fn check(&self, _: &ActiveRun) -> HostResult<bool> {
        self.0.iter().try_for_each(|it| check_quota(&it.entity, &it.key, it.value)).map(|()| true)
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<SetQuota>> {
        let wanted =
            |it: QuotaChange| (Setting::quota(it.entity, &it.key), it.value.map(|it| it.to_string()));
        let wanted: BTreeMap<Setting, Option<String>> = self.0.drain(..).map(wanted).collect();
        let mut current =
            settings::read(&*gate.cluster.kafka()?, &Metadata::default(), wanted.keys()).await?;
        let mut foreign = gate.leases().foreign_overrides().await?;
        let mut changes = Vec::new();
        for (setting, after) in wanted {
            let (before, hidden_by) = match (gate.state.leases.get(&setting), foreign.remove(&setting)) {
                (Some(lease), _) => (lease.original.clone(), Some(Override::Own(lease))),
                (None, Some(record)) => (record.lease.original.clone(), Some(Override::Foreign(record))),
                (None, None) => (current.remove(&setting).transpose()?.flatten(), None),
            };
            changes.extend((before != after).then_some(SetQuota { setting, before, after, hidden_by }));
        }
        Ok(changes.into())
    }

    async fn conclude(&mut self, gate: &Gate<'_>, _: &ActiveRun, sent: &[Sent<SetQuota>]) -> HostResult<()> {
        if sent.iter().any(|it| it.change.hidden_by.is_some()) {
            gate.state.leases.set_ledger_behind(true);
            gate.leases().foreign_overrides().await?;
        }
        // A new quota may outrank an override.
        gate.leases().keep_overrides_binding().await?;
        gate.leases().publish().await
    }
}

pub(crate) struct SetQuota {
    setting: Setting,
    before: Option<String>,
    after: Option<String>,
    /// The override that is in force, which puts `after` in place when it ends.
    hidden_by: Option<Override>,
}

enum Override {
    Own(Lease),
    Foreign(OverrideRecord),
}

#[async_trait]
impl Change for SetQuota {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Quota, Target::Setting(self.setting.clone()), &self.before, &self.after)
            .because(self.hidden_by.as_ref().map(|_| "takes effect when the override ends"))
    }

    fn read(action: &Action) -> Option<Self> {
        let (before, after) = values(action)?;
        Some(Self { setting: action.target.setting()?.clone(), before, after, hidden_by: None })
    }

    fn before_send(&mut self, _: u64, batch: &mut Batch<'_>) {
        if let Some(Override::Own(lease)) = &self.hidden_by {
            batch.save_lease(lease.clone().over(self.after.clone()));
        }
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let (mut direct, mut amendments) = (Vec::new(), Vec::new());
        for Self { setting, after, hidden_by, .. } in changes.iter() {
            match hidden_by {
                None => direct.push((setting.clone(), after.clone())),
                Some(Override::Foreign(record)) => amendments.push(record.amended(after.clone())),
                Some(Override::Own(_)) => {}
            }
        }
        let amended = wire.gate.write_ledger(&amendments).await;
        let mut written = settings::write(wire.kafka, &direct).await.into_iter();
        let outcome = |change: &Self| match change.hidden_by {
            None => written.next(),
            Some(Override::Foreign(_)) => Some(amended.clone()),
            Some(Override::Own(_)) => Some(Ok(())),
        };
        Ok(changes.iter().filter_map(outcome).collect())
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(match sight.cluster.state().leases.overrides().remove(&self.setting) {
            Some(lease) => Some(lease.original == self.after),
            None => sight.has(&self.setting, self.after.as_deref()),
        })
    }

    fn is_revertible(&self) -> bool {
        true
    }

    async fn revert(&self, runner: &Runner, run: &ActiveRun) -> Result<(), Stop> {
        let Setting { resource: Resource::Quota(entity), key } = self.setting.clone() else { return Ok(()) };
        let value = self.before.as_ref().and_then(|value| value.parse().ok());
        Ok(gate::apply(runner, run, SetQuotas(vec![QuotaChange { entity, key, value }])).await?.whole()?)
    }
}
