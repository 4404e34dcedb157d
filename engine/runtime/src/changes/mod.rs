//! The kinds of change. Each file says how one is asked for, judged, sent, recognised afterwards and undone; the
//! [gate](crate::gate) does the rest.

pub(crate) mod cancel;
pub(crate) mod config;
pub(crate) mod cordon;
pub(crate) mod elect;
pub(crate) mod finalize;
pub(crate) mod hook;
pub(crate) mod leaders;
pub(crate) mod leased;
pub(crate) mod local_retention;
pub(crate) mod log_dir;
pub(crate) mod probe;
pub(crate) mod question;
pub(crate) mod quota;
pub(crate) mod quota_override;
pub(crate) mod reassign;
pub(crate) mod removed_dirs;
pub(crate) mod throttle_reset;
pub(crate) mod trim;
pub(crate) mod unregister;
pub(crate) mod voter;

use kastellan_model::host::{ErrorCode, HostError};
use kastellan_records::{Action, ActionKind};
use serde::de::DeserializeOwned;

use crate::gate::Change;

/// The change that a stored action stands for.
pub(crate) fn read(action: &Action) -> Option<Box<dyn Change>> {
    fn of<C: Change>(action: &Action) -> Option<Box<dyn Change>> {
        Some(Box::new(C::read(action)?))
    }
    match action.kind {
        ActionKind::Elect => of::<elect::Elect>(action),
        ActionKind::Reassign => of::<reassign::Reassign>(action),
        ActionKind::Cancel => of::<cancel::Cancel>(action),
        ActionKind::LogDir => of::<log_dir::LogDir>(action),
        ActionKind::Cordon if action.target.setting().is_some() => of::<removed_dirs::RemovedDirs>(action),
        ActionKind::Cordon => of::<cordon::Cordon>(action),
        ActionKind::Config if !action.leased => of::<config::SetConfig>(action),
        ActionKind::Quota => of::<quota::SetQuota>(action),
        ActionKind::Retention if action.target.partition().is_some() => of::<trim::Trim>(action),
        ActionKind::Config | ActionKind::Retention | ActionKind::Throttle | ActionKind::QuotaOverride => {
            of::<leased::Leased>(action)
        }
        ActionKind::Unregister => of::<unregister::Unregister>(action),
        ActionKind::Probe => of::<probe::ProbeTopic>(action),
        ActionKind::Hook => of::<hook::CallHook>(action),
        ActionKind::Leaders => of::<leaders::Leaders>(action),
        ActionKind::Voter => of::<voter::SetVoter>(action),
        ActionKind::Finalize => of::<finalize::Finalize>(action),
        ActionKind::Approval => of::<question::Question>(action),
    }
}

/// An action's values before and after.
fn values<T: DeserializeOwned>(action: &Action) -> Option<(T, T)> {
    T::deserialize(&action.before).ok().zip(T::deserialize(&action.after).ok())
}

fn no_such_partition(id: &kastellan_model::PartitionId) -> HostError {
    HostError::new(ErrorCode::NotFound, format!("{id}: there is no such partition"))
}

pub(crate) fn invalid(message: impl Into<String>) -> HostError {
    HostError::new(ErrorCode::Invalid, message)
}
