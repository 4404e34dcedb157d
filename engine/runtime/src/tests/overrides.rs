//! Quota overrides beside other quotas, other overrides and other Kastellans.

use kastellan_model::{Cluster, ClusterWriter, GrantKind, Ledger, Quota, QuotaChange, TopicPatterns};
use kastellan_records::RunId;
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;
use crate::{LeaseChoice, LeaseState, RunRequest};

const KEY: &str = "producer_byte_rate";

/// From `USER/CLIENT`, where either may be empty, or `*` for the default.
fn quota(entity: &str, value: f64) -> Quota {
    let (user, client) = entity.split_once('/').unwrap();
    let parts = [("user", user), ("client-id", client)].into_iter().filter(|(_, name)| !name.is_empty());
    let parts: Value = parts.map(|(kind, name)| (kind, json!((name != "*").then_some(name)))).collect();
    Quota { entity: serde_json::from_value(parts).unwrap(), key: KEY.to_owned(), value }
}

fn change(entity: &str, value: Option<f64>) -> QuotaChange {
    QuotaChange { entity: quota(entity, 0.0).entity, key: KEY.to_owned(), value }
}

fn limit(entity: &'static str, value: f64, seconds: u64) -> RunRequest {
    script(move |host, _| async move {
        host.override_quota(quota(entity, value), secs(seconds)).await.map(|()| None)
    })
}

fn declare(entity: &'static str, value: Option<f64>) -> RunRequest {
    script(move |host, _| async move { host.set_quotas(vec![change(entity, value)]).await.map(|()| None) })
}

impl World {
    async fn with_quotas(quotas: &[(&str, f64)]) -> Self {
        let mut cluster = small_cluster();
        cluster["quotas"] = quotas.iter().map(|&(entity, value)| json!(quota(entity, value))).collect();
        Self::new(cluster).await
    }

    async fn run(&mut self, request: RunRequest) -> RunId {
        let run = self.submit(request).await;
        self.succeed(run).await;
        run
    }

    async fn assert_quotas(&self, wanted: &[(&str, f64)]) {
        let sorted = |quotas: Vec<Quota>| {
            let mut lines: Vec<_> = quotas.iter().map(|it| format!("{}: {}", it.entity, it.value)).collect();
            lines.sort();
            lines
        };
        let wanted = wanted.iter().map(|&(entity, value)| quota(entity, value)).collect();
        assert_eq!(sorted(self.rig.sim.quotas().await.unwrap()), sorted(wanted), "at {}", self.runner.now());
    }

    /// Once all is over: these quotas are left, and no lease or record.
    async fn assert_left(&mut self, wanted: &[(&str, f64)]) {
        let configs = self.overrides().await;
        self.assert_clean(&configs, "overrides").await;
        self.assert_quotas(wanted).await;
    }

    async fn look_at_the_ledger(&self) {
        crate::leases::end_foreign_overrides(&self.runner, &self.cluster()).await.unwrap();
    }

    async fn release(&self, choice: LeaseChoice) -> crate::Released {
        crate::leases::release_chosen(&self.runner, &self.cluster(), choice).await.unwrap()
    }
}

#[tokio::test]
async fn a_users_override_lowers_what_outranks_it_and_loosens_no_client() {
    let lasting = [("etl/*", 900.0), ("etl/bulk", 800.0), ("etl/slow", 5.0), ("web/bulk", 700.0)];
    let mut world = World::with_quotas(&lasting).await;
    let run = world.run(limit("etl/", 100.0, 600)).await;
    let during =
        [("etl/", 100.0), ("etl/*", 100.0), ("etl/bulk", 100.0), ("etl/slow", 5.0), ("web/bulk", 700.0)];
    world.assert_quotas(&during).await;
    assert!(world.log(run).contains("stay: producer_byte_rate of user etl, client-id slow"));
    world.pass(secs(600)).await;
    world.assert_left(&lasting).await;
}

#[tokio::test]
async fn an_override_binds_quotas_that_appear_while_it_lasts() {
    let mut world = World::with_quotas(&[]).await;
    world.run(limit("/shop", 100.0, 600)).await;
    world.run(declare("*/", Some(900.0))).await;
    world.rig.sim.alter_quotas(&[change("web/", Some(800.0))]).await.unwrap();
    world.pass(secs(5)).await;
    let lasting = [("*/", 900.0), ("web/", 800.0)];
    world
        .assert_quotas(&[&lasting[..], &[("/shop", 100.0), ("*/shop", 100.0), ("web/shop", 100.0)]].concat())
        .await;
    world.pass(secs(600)).await;
    world.assert_left(&lasting).await;
}

#[tokio::test]
async fn overrides_that_overlap_each_last_for_their_own_time() {
    let mut world = World::with_quotas(&[("etl/a", 900.0), ("etl/b", 900.0)]).await;
    world.run(limit("etl/a", 500.0, 300)).await;
    world.run(limit("/b", 400.0, 200)).await;
    world.run(limit("etl/", 100.0, 100)).await;
    world.assert_quotas(&[("etl/", 100.0), ("etl/a", 100.0), ("etl/b", 100.0), ("/b", 400.0)]).await;
    world.pass(secs(101)).await;
    world.assert_quotas(&[("etl/a", 500.0), ("etl/b", 400.0), ("/b", 400.0)]).await;
    world.pass(secs(100)).await;
    world.assert_quotas(&[("etl/a", 500.0), ("etl/b", 900.0)]).await;
    world.pass(secs(100)).await;
    world.assert_left(&[("etl/a", 900.0), ("etl/b", 900.0)]).await;
}

#[tokio::test]
async fn a_renewed_override_takes_the_quotas_that_it_lowered_along() {
    let mut world = World::with_quotas(&[("etl/a", 900.0), ("etl/b", 200.0)]).await;
    world.run(limit("etl/", 100.0, 600)).await;
    world.run(limit("etl/", 500.0, 6_000)).await;
    world.pass(secs(1_000)).await;
    world.assert_quotas(&[("etl/", 500.0), ("etl/a", 500.0), ("etl/b", 200.0)]).await;
}

#[tokio::test]
async fn an_override_ends_whichever_call_breaks() {
    let lasting = [("etl/*", 900.0)];
    let play = async |planned: Option<(u64, Break)>| {
        let mut world = World::with_quotas(&lasting).await;
        let run = world.submit(limit("etl/", 100.0, 20)).await;
        let first = world.rig.breaks.lock().calls;
        world.rig.breaks.lock().planned.extend(planned.map(|(call, how)| (first + call, how)));
        world.finish(run).await;
        world.pass(secs(120)).await;
        let calls = world.rig.breaks.lock().calls - first;
        world.assert_left(&lasting).await;
        calls
    };
    for call in 1..=play(None).await {
        for how in [Break::Crash, Break::Lost, Break::Unanswered] {
            play(Some((call, how))).await;
        }
    }
}

#[tokio::test]
async fn an_override_neither_blocks_a_mover_nor_waits_for_one() {
    let mut on_call = World::with_quotas(&[]).await;
    let mut mover = on_call.other_machine().await;
    let first = on_call.run(limit("/a", 100.0, 6_000)).await;
    let migration = mover.mid_copy(migration()).await;
    on_call.run(limit("/b", 100.0, 6_000)).await;
    assert_eq!(on_call.release(LeaseChoice { run: Some(first), ..Default::default() }).await.undone.len(), 1);
    mover.succeed(migration).await;
    mover.release(LeaseChoice { all: true, ..Default::default() }).await;
    let listed = crate::leases::list(&mover.runner, &mover.cluster()).await;
    assert_eq!((listed.held_by, listed.items.len(), listed.items[0].state), (None, 1, LeaseState::Foreign));
    mover.assert_quotas(&[("/b", 100.0)]).await;
}

#[tokio::test]
async fn another_kastellans_lasting_change_waits_for_the_override_to_end() {
    for (declared, owner_is_lost) in [(Some(700.0), false), (Some(700.0), true), (None, false), (None, true)]
    {
        let mut on_call = World::with_quotas(&[("/a", 900.0)]).await;
        let mut other = on_call.other_machine().await;
        on_call.run(limit("/a", 100.0, 600)).await;
        other.run(declare("/a", declared)).await;
        other.look_at_the_ledger().await;
        other.assert_quotas(&[("/a", 100.0)]).await;
        if owner_is_lost {
            other.pass(secs(600)).await;
            other.look_at_the_ledger().await;
        } else {
            on_call.pass(secs(600)).await;
        }
        let left = Vec::from_iter(declared.map(|value| ("/a", value)));
        other.assert_left(&left).await;
        on_call.assert_left(&left).await;
    }
}

#[tokio::test]
async fn another_kastellans_override_inherits_the_original() {
    let mut first = World::with_quotas(&[("/a", 900.0)]).await;
    let mut second = first.other_machine().await;
    first.run(limit("/a", 100.0, 60)).await;
    second.run(limit("/a", 100.0, 600)).await;
    first.pass(secs(120)).await;
    first.assert_quotas(&[("/a", 100.0)]).await;
    second.pass(secs(600)).await;
    second.assert_left(&[("/a", 900.0)]).await;
    first.assert_left(&[("/a", 900.0)]).await;
}

#[tokio::test]
async fn an_override_that_an_operator_ends_from_elsewhere_is_not_put_back() {
    let mut owner = World::with_quotas(&[("etl/*", 900.0)]).await;
    owner.run(limit("etl/", 100.0, 6_000)).await;
    let choice = LeaseChoice { foreign_overrides: true, ..Default::default() };
    assert_eq!(owner.other_machine().await.release(choice).await.undone.len(), 2);
    owner.assert_left(&[("etl/*", 900.0)]).await;
}

#[tokio::test]
async fn an_override_that_an_earlier_release_wrote_under_its_claim_is_respected_and_ended() {
    let mut world = World::with_quotas(&[("/a", 100.0)]).await;
    let setting = json!({"resource": {"quota": {"client-id": "a"}}, "key": KEY});
    let lease = json!({
        "setting": setting, "kind": "quota", "run": null, "original": "900", "value": "100", "earlier": [],
        "confirmed": false, "displaced": false, "adopted": false, "released": false, "topic_id": null,
        "created_at": "2026-01-05T00:00:00Z", "changed_at": "2026-01-05T00:00:00Z", "expires_at": "2026-01-05T00:10:00Z",
    });
    let claim = json!({"holder": "an earlier release", "since": "2026-01-05T00:00:00Z"});
    let records = [("claim/old".to_owned(), claim), (format!("lease/{setting}"), lease)];
    world.rig.ledger.write(&records.map(|(key, value)| (key, Some(value.to_string())))).await.unwrap();
    world.run(declare("/a", Some(700.0))).await;
    world.assert_quotas(&[("/a", 100.0)]).await;
    world.pass(secs(600)).await;
    world.look_at_the_ledger().await;
    world.assert_quotas(&[("/a", 700.0)]).await;
    assert_eq!(world.rig.ledger.read().await.unwrap().len(), 1, "only the claim is left");
}

#[tokio::test]
async fn patterns_are_refused_on_the_grants_that_are_not_about_topics() {
    let world = World::with_quotas(&[]).await;
    for &kind in GrantKind::ALL {
        let mut request = declare("/a", None);
        request.grants.0.insert(kind, TopicPatterns(vec!["orders-*".to_owned()]));
        let refusal = crate::runs::submit(&world.runner, request).await.err().map(|error| error.to_string());
        let refused = refusal.is_some_and(|it| it.contains(&format!("the {kind} grant cannot be limited")));
        let unlimited = [GrantKind::Throttle, GrantKind::Quotas, GrantKind::Voters, GrantKind::Features];
        assert_eq!(refused, unlimited.contains(&kind), "{kind}");
    }
}

#[tokio::test]
async fn an_approval_binds_how_long_an_override_lasts() {
    use std::sync::atomic::{AtomicU64, Ordering};
    for (asked_later, asks_again) in [(600, false), (60, false), (601, true)] {
        let mut world = World::with_quotas(&[]).await;
        let seconds = std::sync::Arc::new(AtomicU64::new(600));
        let chosen = seconds.clone();
        let fickle = once(move |host| {
            let period = secs(chosen.load(Ordering::SeqCst));
            async move { host.override_quota(quota("etl/", 1e6), period).await }
        });
        let run =
            world.submit(RunRequest { approval: kastellan_config::ApprovalRule::Manual, ..fickle }).await;
        world.pass(secs(1)).await;
        seconds.store(asked_later, Ordering::SeqCst);
        crate::runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
        world.pass(secs(1)).await;
        assert_eq!(
            (world.active(run).awaits_approval(), world.leases().is_empty()),
            (asks_again, asks_again)
        );
    }
}
