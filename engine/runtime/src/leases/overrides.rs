//! Takes quota overrides, and keeps the leases that they need in step with the cluster's quotas.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_model::host::{HostResult, Level};
use kastellan_model::{Quota, Timestamp};
use kastellan_records::{Claim, Lease, LeaseKind, RunId, Setting};

use super::binding::{Leases, Need, asked, bind, is_override};
use super::{LeaseWrite, Want, Wanted, is_quota};
use crate::actions::{Acting, Intent, LATE};
use crate::runs::ActiveRun;
use crate::text::some_of;
use crate::{later, settings, since};

/// The writes that make the overrides bind.
#[derive(Default)]
pub(crate) struct OverridePlan {
    writes: Vec<LeaseWrite>,
    /// Leases that no override of this Kastellan's needs.
    unneeded: Vec<Setting>,
    /// The quotas that outrank a new override and are lower.
    lower: Vec<Setting>,
}

impl OverridePlan {
    pub fn intents(&self) -> Vec<Intent> {
        self.writes.iter().map(LeaseWrite::intent).collect()
    }
}

fn want(setting: &Setting, value: f64, expires_at: Option<Timestamp>) -> Want {
    let value = Wanted::Exactly(value.to_string());
    Want { setting: setting.clone(), kind: LeaseKind::Quota, value, topic_id: None, expires_at }
}

fn values(current: &[Quota]) -> BTreeMap<Setting, String> {
    current.iter().map(|it| (Setting::quota(it.entity.clone(), &it.key), it.value.to_string())).collect()
}

impl Acting<'_> {
    /// The cluster's quotas, and every Kastellan's leases on them.
    async fn quotas_and_leases(&self) -> HostResult<(Vec<Quota>, Leases)> {
        // In this order: a lease is in the ledger before its value is sent, so no value is taken for an original.
        let current = settings::all_quotas(&*self.cluster.kafka()?).await?;
        let foreign = self.foreign_overrides().await?.into_values().map(|record| record.lease);
        let now = self.runner.now();
        let leases = foreign.chain(self.cluster.leases(is_quota)).map(|lease| {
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
    fn plan(&self, current: &[Quota], leases: &Leases, new: Option<&Setting>) -> OverridePlan {
        let own: Leases =
            self.cluster.leases(is_quota).into_iter().map(|it| (it.setting.clone(), it)).collect();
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

    pub async fn carry_out(&self, plan: OverridePlan) -> HostResult<()> {
        let mut by_override: BTreeMap<(Option<RunId>, Option<Setting>), Vec<LeaseWrite>> = BTreeMap::new();
        for write in plan.writes {
            by_override.entry((write.lease.run, write.lease.serves.clone())).or_default().push(write);
        }
        if !by_override.is_empty() && self.cluster.ledger().is_some() {
            self.remember(Claim::Written).await?;
        }
        for ((id, serves), writes) in by_override {
            let run = id.and_then(|id| self.runner.active_run(id));
            let until = writes[0].lease.expires_at.unwrap_or_default().format("%F %T UTC");
            let reason = match serves {
                Some(setting) => format!("for the override of {setting}, until {until}"),
                None => format!("an override until {until}"),
            };
            let confirm = |lease| self.cluster.save(Lease { confirmed: true, ..lease });
            let outcomes = self.write_leases(run.as_deref(), writes, &reason, confirm).await;
            self.cluster.wake.notify_one();
            outcomes?.into_iter().collect::<Result<(), _>>()?;
        }
        self.release(|lease| plan.unneeded.contains(&lease.setting)).await
    }

    pub async fn take_override(&self, run: &ActiveRun, plan: OverridePlan) -> HostResult<()> {
        if !plan.lower.is_empty() {
            let message =
                format!("these lower quotas outrank the override, and stay: {}", some_of(&plan.lower));
            run.note(self.runner.now(), Level::Warn, message);
        }
        self.carry_out(plan).await
    }

    /// Quotas come and go while an override lasts, and so do other overrides.
    pub async fn keep_overrides_binding(&self) -> HostResult<()> {
        if self.cluster.leases(is_quota).is_empty() {
            return Ok(());
        }
        let (current, leases) = self.quotas_and_leases().await?;
        self.carry_out(self.plan(&current, &leases, None)).await
    }
}
