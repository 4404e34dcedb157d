//! Carries out a reassignment plan in stages, under a throttle that adapts.
//!
//! [`check`] judges and stores the plan, and each later [`step`] costs only as much as the moves in flight.
//! Whole migrations are tested on the engine and its simulated cluster, in `tests/e2e/policies`.

mod admit;
mod check;
mod cluster;
mod context;
mod governor;
mod meter;
mod pace;
mod plan;
mod progress;
mod queue;
mod report;
mod settings;
mod shorthand;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod track;
mod trim;
mod words;

use std::time::Duration;

use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{
    Context, Error, Grant, Outcome, Policy, Result, again, bail, continue_as, done, info, run,
};
use serde_json::value::RawValue;

use crate::plan::Assignment;
use crate::settings::{Settings, Written};
use crate::state::State;
use crate::step::Next;

struct Migrate;
kastellan_sdk::export!(Migrate);

impl Policy for Migrate {
    const NAME: &str = "migrate";
    const DESCRIPTION: &str = "Carries out a reassignment plan in stages, under a throttle that adapts";
    const GRANTS: &[Grant] = &[Grant::Reassign, Grant::Throttle, Grant::Elect, Grant::Retention];
    const FILES: &[&str] = &["plan"];
    const ON_DEMAND: &[&str] = &["plan"];
    type Settings = Written;
    type State = String;

    fn validate(written: &Written) -> Result<()> {
        Settings::new(written)?;
        match (&written.plan, &written.plan_file) {
            (Some(plan), None) => plan::from_setting(plan).map(drop),
            (None, Some(_)) => Ok(()),
            (None, None) => {
                bail!("plan: it is missing; give Kafka's reassignment JSON, or the file that holds it")
            }
            (Some(_), Some(_)) => bail!("plan_file: give either plan or plan_file"),
        }
    }

    fn step(written: Written, state: Option<String>) -> Result<Outcome<String>> {
        let (settings, context) = (Settings::new(&written)?, context::Context::read());
        let Some(state) = state else {
            let state = check::check(&context, &settings, &read_plan(&written)?)?;
            run::progress(progress::totals(&state, "check", "the plan is checked".to_owned()));
            return again(Duration::from_millis(state.due_ms - state.checked_ms), state.encode()?);
        };
        let ending = match step::step(&context, &settings, State::decode(&state)?)? {
            Next::Again { delay_ms, state } => {
                return again(Duration::from_millis(delay_ms), state.encode()?);
            }
            Next::End(ending) => ending,
        };
        match written.then {
            _ if ending.failed => Err(Error::incomplete(&ending.report.summary).with_report(&ending.report)),
            None => done(ending.report),
            Some(then) => {
                info!("{}", ending.report.summary);
                storage::put(Scope::Run, "migrate-report.json", &ending.report)?;
                continue_as(&then.policy, then.settings)
            }
        }
    }
}

fn read_plan(written: &Written) -> Result<Vec<Assignment>> {
    match &written.plan_file {
        Some(name) => {
            let bytes = storage::get_bytes(Scope::Run, name)?
                .context(format_args!("plan_file: the run has no file {name:?}"))?;
            plan::from_bytes(&bytes).context(name)
        }
        None => plan::from_setting(&run::setting::<Box<RawValue>>("plan")?.context("plan: it is missing")?),
    }
}
