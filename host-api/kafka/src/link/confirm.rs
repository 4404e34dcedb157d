//! Reads writes back.

use std::time::Duration;

use futures::future::join_all;
use kastellan_model::{ClusterError, ClusterResult, Outcomes};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Pauses;

/// How long a broker may take to show a write.
const CONFIRM_TIME: Duration = Duration::from_secs(10);
/// How long a broker may be silent, once another has answered.
const SILENCE_TIME: Duration = Duration::from_secs(3);

/// Waits until each broker shows each write that was accepted, and fails those that one of them does not.
///
/// `shown` reads one broker and says, for every item, whether it shows. A broker that gives no answer is passed
/// over, since it is as good as dead until the cluster notices; but one of them must answer.
pub async fn confirm<'a, F>(
    brokers: Vec<&'a str>,
    outcomes: &mut Outcomes,
    name: impl Fn(usize) -> String,
    shown: impl Fn(&'a str) -> F,
) where
    F: Future<Output = ClusterResult<Vec<bool>>>,
{
    let accepted: Vec<usize> = (0..outcomes.len()).filter(|&at| outcomes[at].is_ok()).collect();
    if accepted.is_empty() {
        return;
    }
    let (accepted, shown, answered) = (&accepted, &shown, &watch::Sender::new(false));
    let silence = || async {
        let _ = answered.subscribe().wait_for(|answered| *answered).await;
        sleep(SILENCE_TIME).await;
    };
    let mut watches = Vec::new();
    for address in brokers {
        watches.push(async move {
            let mut missing = accepted.clone();
            let mut pauses = Pauses::within(CONFIRM_TIME);
            loop {
                let seen = tokio::select! {
                    seen = shown(address) => seen?,
                    () = silence() => return Err(ClusterError::Unreachable(format!("{address} is silent"))),
                };
                answered.send_replace(true);
                missing.retain(|&at| seen.get(at) != Some(&true));
                if missing.is_empty() || !pauses.next().await {
                    return Ok((address, missing));
                }
            }
        });
    }
    let watched = join_all(watches).await;
    let mut fail = |at: usize, cause: &str| {
        outcomes[at] = Err(ClusterError::Unreachable(format!("{} was accepted, but {cause}", name(at))));
    };
    for (address, missing) in watched.iter().flatten() {
        missing.iter().for_each(|&at| fail(at, &format!("{address} does not show it yet")));
    }
    if watched.iter().all(Result::is_err) {
        let error = watched.into_iter().find_map(Result::err);
        let cause =
            error.map_or("no broker is alive".to_owned(), |error| format!("cannot be read back: {error}"));
        accepted.iter().for_each(|&at| fail(at, &cause));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    async fn outcomes(brokers: &[&'static str]) -> Outcomes {
        let reads = &AtomicUsize::new(0);
        let mut outcomes = vec![Ok(()), Ok(())];
        let shown = |broker| async move {
            match broker {
                "current" => Ok(vec![true, true]),
                "late" => Ok(vec![true, reads.fetch_add(1, Ordering::Relaxed) > 3]),
                "stuck" => Ok(vec![true, false]),
                "silent" => std::future::pending().await,
                _ => Err(ClusterError::Unreachable("refused".into())),
            }
        };
        confirm(brokers.to_vec(), &mut outcomes, |at| format!("write {at}"), shown).await;
        outcomes
    }

    #[tokio::test]
    async fn a_write_needs_every_broker_that_answers_and_at_least_one() {
        let (passed_over, stuck, unread) = tokio::join!(
            outcomes(&["silent", "late", "dead", "current"]),
            outcomes(&["current", "stuck"]),
            outcomes(&["dead"]),
        );
        let unknown = |message: &str| Err(ClusterError::Unreachable(message.into()));
        assert_eq!(passed_over, [Ok(()), Ok(())]);
        assert_eq!(stuck, [Ok(()), unknown("write 1 was accepted, but stuck does not show it yet")]);
        assert_eq!(unread[0], unknown("write 0 was accepted, but cannot be read back: refused"));
    }
}
