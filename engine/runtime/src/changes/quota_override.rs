//! Quota overrides, which end by themselves.

use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::host::{HostResult, Level};
use kastellan_model::{GrantKind, Quota};
use kastellan_records::Setting;

use super::invalid;
use super::leased::Leased;
use super::quota::check_quota;
use crate::gate::{Admitted, Gate, Need, Request, Sent, Verdict};
use crate::leases::OverridePlan;
use crate::runs::ActiveRun;
use crate::text::some_of;

const LONGEST: Duration = Duration::from_secs(31 * 86_400);

pub(crate) struct OverrideQuota {
    quota: Quota,
    period: Duration,
    plan: OverridePlan,
}

impl OverrideQuota {
    pub fn new(quota: Quota, period: Duration) -> Self {
        Self { quota, period, plan: OverridePlan::default() }
    }
}

#[async_trait]
impl Request for OverrideQuota {
    type Change = Leased;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Quotas)]
    }

    fn check(&self, _: &ActiveRun) -> HostResult<bool> {
        if self.period.is_zero() || self.period > LONGEST {
            return Err(invalid("an override may last for up to 31 days"));
        }
        check_quota(&self.quota.entity, &self.quota.key, Some(self.quota.value)).map(|()| true)
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Leased>> {
        let setting = Setting::quota(self.quota.entity.clone(), &self.quota.key);
        let until = gate.runner.after(self.period);
        self.plan = gate.leases().plan_override(run, &setting, self.quota.value, until).await?;
        Ok(self.plan.take_changes(gate.runner.now()).into_iter().map(|(_, it)| it).collect::<Vec<_>>().into())
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, _: &mut Verdict<Leased>) -> HostResult<()> {
        if !self.plan.lower.is_empty() {
            let lower = some_of(&self.plan.lower);
            let message = format!("these lower quotas outrank the override, and stay: {lower}");
            admitted.run.note(admitted.gate.runner.now(), Level::Warn, message);
        }
        admitted.gate.leases().expect_overrides().await
    }

    async fn conclude(&mut self, gate: &Gate<'_>, _: &ActiveRun, sent: &[Sent<Leased>]) -> HostResult<()> {
        gate.leases().finish_plan(&self.plan, sent).await
    }
}
