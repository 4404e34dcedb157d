//! Who leads: one row, which expires by the database's clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_records::{StoreError, StoreResult};
use serde::{Deserialize, Serialize};

use super::term::{GRANTED_FOR, Moment, QUIET_AFTER, RENEW_EVERY};
use super::{Postgres, Term, TermId, check_format};
use crate::sql::{Row, Sql, sql};

/// Short, so that a connection that has gone silent is replaced well within a term.
const ANSWER_TIME: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A process that may lead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidate {
    pub host: String,
    pub data_dir: String,
    /// Where its API is. A command has none.
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub epoch: i64,
    pub candidate: Candidate,
}

pub enum Seat {
    /// It is renewed from now on, until it ends.
    Won(Arc<Term>),
    Taken(Leader),
    /// Another has won it at this moment.
    Contested,
}

/// The name of a leader's sessions while they are in a transaction.
pub(super) fn session_name(epoch: i64) -> String {
    format!("kastellan, leader {epoch}")
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Postgres {
    async fn ask<T: Row>(&self, sql: Sql) -> StoreResult<Option<T>> {
        Ok(self.0.election.rows(&sql, ANSWER_TIME).await?.pop())
    }

    /// The last leader, whether its term still lasts, and how long its requests may still take.
    async fn last_leader(&self) -> StoreResult<(Leader, bool, Duration)> {
        let row = self.ask(sql!(
            "SELECT epoch, candidate, expires_at > clock_timestamp(),
                    CAST(greatest(0, ceil(1000 * extract(epoch FROM quiet_at - clock_timestamp()))) AS BIGINT), format
             FROM leader, installation"
        ));
        let (epoch, candidate, lasts, quiet_ms, format): (i64, String, bool, i64, i64) =
            row.await?.ok_or_else(|| StoreError::Failed("its table leader has lost its row".to_owned()))?;
        check_format(format).map_err(|cause| self.unusable(cause))?;
        let leader = Leader { epoch, candidate: serde_json::from_str(&candidate)? };
        Ok((leader, lasts, Duration::from_millis(quiet_ms.unsigned_abs()).min(QUIET_AFTER)))
    }

    pub async fn leader(&self) -> StoreResult<Option<Leader>> {
        self.last_leader().await.map(|(leader, lasts, _)| lasts.then_some(leader))
    }

    /// Takes the lead if nobody has it.
    pub async fn campaign(&self, candidate: &Candidate) -> StoreResult<Seat> {
        let (last, lasts, quiet_in) = self.last_leader().await?;
        if lasts {
            return Ok(Seat::Taken(last));
        }
        let quiet_at = Instant::now() + quiet_in;
        // A leader that was stopped or cut off in a transaction would hold its lock on the row for hours.
        let text = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                    WHERE application_name = $1 AND datname = current_database()
                      AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'leader'::regclass)";
        if let Err(error) = self.ask::<(i64,)>(sql!(text, session_name(last.epoch))).await {
            tracing::warn!(%error, "the last leader's transactions could not be ended");
        }
        let (id, asked) = (TermId { epoch: last.epoch + 1, token: fastrand::i64(..) }, Moment::now());
        let won = self.ask::<(i64,)>(sql!(
            "UPDATE leader SET epoch = $1, token = $2, candidate = $3, wanted = false,
                               expires_at = clock_timestamp() + $4 * interval '1 ms',
                               quiet_at = clock_timestamp() + $5 * interval '1 ms'
             WHERE epoch = $1 - 1 AND expires_at <= clock_timestamp() RETURNING epoch",
            id.epoch,
            id.token,
            serde_json::to_string(candidate)?,
            millis(GRANTED_FOR),
            millis(QUIET_AFTER),
        ));
        if won.await?.is_none() {
            return Ok(Seat::Contested);
        }
        let (term, database) = (Term::new(id, asked, quiet_at), self.clone());
        let renewed = term.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = renewed.ended() => {}
                () = database.keep_renewing(&renewed) => {}
            }
        });
        Ok(Seat::Won(term))
    }

    /// That leader learns of it at its next renewal, through [`Term::wanted`].
    pub async fn ask_to_hand_over(&self, epoch: i64) -> StoreResult<()> {
        let text = "UPDATE leader SET wanted = true WHERE epoch = $1 AND NOT wanted RETURNING epoch";
        self.ask::<(i64,)>(sql!(text, epoch)).await.map(drop)
    }

    /// Gives whether another wants the lead; `None` if the term is over.
    async fn set_times(
        &self,
        id: TermId,
        expires_in: Duration,
        quiet_in: Duration,
    ) -> StoreResult<Option<bool>> {
        let set = self.ask::<(bool,)>(sql!(
            "UPDATE leader SET expires_at = clock_timestamp() + $3 * interval '1 ms',
                               quiet_at = clock_timestamp() + $4 * interval '1 ms'
             WHERE epoch = $1 AND token = $2 AND expires_at > clock_timestamp() RETURNING wanted",
            id.epoch,
            id.token,
            millis(expires_in),
            millis(quiet_in),
        ));
        Ok(set.await?.map(|(wanted,)| wanted))
    }

    async fn keep_renewing(&self, term: &Term) {
        let mut pause = RENEW_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            let asked = Moment::now();
            if !term.is_held() {
                return;
            }
            match self.set_times(term.id, GRANTED_FOR, QUIET_AFTER).await {
                Ok(Some(is_wanted)) => {
                    term.renew(asked);
                    if is_wanted {
                        term.wanted.cancel();
                    }
                    pause = RENEW_EVERY;
                }
                Ok(None) => return term.end("its term has run out in the database"),
                Err(error) if std::mem::replace(&mut pause, RETRY_AFTER) == RENEW_EVERY => {
                    tracing::warn!(%error, "the leader's term could not be renewed; trying again");
                }
                Err(_) => {}
            }
        }
    }

    /// Ends the term here at once, and lets another server take over without waiting for it to run out.
    pub async fn resign(&self, term: &Term) -> StoreResult<()> {
        self.set_times(term.id, Duration::ZERO, term.give_up()).await.map(drop)
    }
}
