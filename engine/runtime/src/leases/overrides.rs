//! Takes quota overrides, and keeps the leases that they need in step with the cluster's quotas.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::HostResult;
use kastellan_model::{Quota, Timestamp};
use kastellan_records::{Claim, Lease, LeaseKind, RunId, Setting};

use super::Leases;
use super::binding::{BySetting, Need, asked, bind, is_override};
use super::{LeaseWrite, Want, Wanted, is_quota};
use crate::changes::leased::{Leased, Then};
use crate::gate::{LATE, Sent};
use crate::runs::ActiveRun;
use crate::{later, settings, since};

/// The writes that make the overrides bind.
#[derive(Default)]
pub(crate) struct OverridePlan {
    writes: Vec<LeaseWrite>,
    /// BySetting that no override of this Kastellan's needs.
    unneeded: Vec<Setting>,
    /// The quotas that outrank a new override and are lower.
    pub lower: Vec<Setting>,
}

impl OverridePlan {
    /// Each with the run whose override needs it.
    pub fn take_changes(&mut self, now: Timestamp) -> Vec<(Option<RunId>, Leased)> {
        let change = |write: LeaseWrite| {
            let until = write.lease.expires_at.unwrap_or_default().format("%F %T UTC");
            let reason = match &write.lease.serves {
                Some(setting) => format!("for the override of {setting}, until {until}"),
                None => format!("an override until {until}"),
            };
            (write.lease.run, Leased::new(write, Then::Confirm, &reason, now))
        };
        self.writes.sort_by_key(|write| write.lease.serves.clone());
        self.writes.drain(..).map(change).collect()
    }
}

fn want(setting: &Setting, value: f64, expires_at: Option<Timestamp>) -> Want {
    let value = Wanted::Exactly(value.to_string());
    Want { setting: setting.clone(), kind: LeaseKind::Quota, value, topic_id: None, expires_at }
}

fn values(current: &[Quota]) -> BTreeMap<Setting, String> {
    current.iter().map(|it| (Setting::quota(it.entity.clone(), &it.key), it.value.to_string())).collect()
}

impl Leases<'_> {
    /// The cluster's quotas, and every Kastellan's leases on them.
    async fn quotas_and_leases(&self) -> HostResult<(Vec<Quota>, BySetting)> {
        // In this order: a lease is in the ledger before its value is sent, so no value is taken for an original.
        let current = settings::all_quotas(&*self.cluster.kafka()?).await?;
        let foreign = self.foreign_overrides().await?.into_values().map(|record| record.lease);
        let now = self.runner.now();
        let leases = foreign.chain(self.table().select(is_quota)).map(|lease| {
            (lease.setting.clone(), Lease { released: lease.released || lease.has_expired(now), ..lease })
        });
        Ok((current, leases.collect()))
    }

    /// An override of a quota that has one already, from any Kastellan, replaces it and keeps its original.
    pub async fn plan_override(
        &self,
        run: &ActiveRun,
        setting: &Setting,
        value: f64,
        until: Timestamp,
    ) -> HostResult<OverridePlan> {
        let (current, mut leases) = self.quotas_and_leases().await?;
        let before = values(&current).remove(setting);
        // Later than every other, even if their clocks are ahead.
        let newest = leases.values().map(|lease| later(lease.created_at, Duration::from_millis(1))).max();
        let created_at = newest.unwrap_or_default().max(self.runner.now());
        let lease =
            self.leased(want(setting, value, Some(until)), leases.remove(setting), &before, Some(run.id));
        leases.insert(setting.clone(), Lease { serves: None, asked: None, created_at, ..lease });
        Ok(self.plan(&current, &leases, Some(setting)))
    }

    /// Each Kastellan writes only what its own overrides need.
    fn plan(&self, current: &[Quota], leases: &BySetting, new: Option<&Setting>) -> OverridePlan {
        let own: BySetting =
            self.table().select(is_quota).into_iter().map(|it| (it.setting.clone(), it)).collect();
        let is_own = |lease: &Lease| new == Some(&lease.setting) || own.contains_key(&lease.setting);
        let (mut binding, values) = (bind(current, leases), values(current));
        let mut plan = OverridePlan {
            lower: new.and_then(|new| binding.lower.remove(new)).unwrap_or_default(),
            ..OverridePlan::default()
        };
        for (setting, &Need { value, of }) in &binding.needs {
            let held = leases.get(setting);
            // An override that a later one lowers keeps its own end, and gets its value back if it outlasts that one.
            let lasts_as = held.filter(|it| is_override(it)).unwrap_or(of);
            let Some(owner) = [lasts_as, of].into_iter().find(|it| is_own(it)) else { continue };
            let serves = (lasts_as.setting != *setting).then(|| of.setting.clone());
            let is_met = |held: &Lease| {
                let same = (&held.value, held.expires_at, &held.serves)
                    == (&value.to_string(), lasts_as.expires_at, &serves);
                let sent =
                    held.confirmed || !is_own(held) || since(held.changed_at, self.runner.now()) < LATE;
                let is_new = new == Some(&of.setting);
                !held.released
                    && if is_new { same && !is_own(held) } else { held.displaced || (same && sent) }
            };
            if held.is_some_and(is_met) {
                continue;
            }
            let before = values.get(setting).cloned();
            let lease =
                self.leased(want(setting, value, lasts_as.expires_at), held.cloned(), &before, owner.run);
            let asked = serves.is_none().then(|| asked(lasts_as).to_owned()).filter(|it| *it != lease.value);
            let lease = Lease { serves, asked, ..lease };
            plan.writes.push(LeaseWrite { before, after: Some(lease.value.clone()), lease });
        }
        let is_needed = |lease: &Lease| binding.needs.get(&lease.setting).is_some_and(|need| is_own(need.of));
        let unneeded = own.values().filter(|it| it.serves.is_some() && !is_needed(it));
        plan.unneeded = unneeded.map(|lease| lease.setting.clone()).collect();
        plan
    }

    /// Before an override is written to the ledger, which from then on needs looking after.
    pub async fn expect_overrides(&self) -> HostResult<()> {
        if self.cluster.line()?.has_ledger() { self.remember(Claim::Written).await } else { Ok(()) }
    }

    /// Once all of the plan's changes are made, the leases that it does not need can go.
    pub async fn finish_plan(&self, plan: &OverridePlan, sent: &[Sent<Leased>]) -> HostResult<()> {
        if !sent.is_empty() {
            self.state.wake.notify_one();
        }
        sent.iter().try_for_each(|it| it.outcome.clone())?;
        self.release(|lease| plan.unneeded.contains(&lease.setting)).await
    }

    /// Quotas come and go while an override lasts, and so do other overrides.
    pub async fn keep_overrides_binding(&self) -> HostResult<()> {
        if !self.table().any(is_quota) {
            return Ok(());
        }
        let (current, leases) = self.quotas_and_leases().await?;
        let mut plan = self.plan(&current, &leases, None);
        let mut by_run: BTreeMap<Option<RunId>, Vec<Leased>> = BTreeMap::new();
        for (run, change) in plan.take_changes(self.runner.now()) {
            by_run.entry(run).or_default().push(change);
        }
        let mut sent = Vec::new();
        for (id, changes) in by_run {
            self.expect_overrides().await?;
            sent.extend(self.upkeep(id.and_then(|id| self.runner.runs.get(id)).as_deref(), changes).await?);
        }
        self.finish_plan(&plan, &sent).await
    }
}
