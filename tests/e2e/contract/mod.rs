//! One suite for real Kafka and the simulated cluster, so that the two cannot drift apart.

mod configs;
mod moves;
mod reads;
mod real_only;
mod world;

use kastellan_tests::TestCluster;
use world::{Real, Simulated, World};

macro_rules! contract {
    ($($module:ident::$case:ident,)*) => {
        mod simulated {
            $(#[test]
            fn $case() {
                super::$module::$case(&super::Simulated::new());
            })*
        }

        mod kafka {
            $(#[test]
            #[ignore = "needs Kafka"]
            fn $case() {
                super::$module::$case(&super::Real(super::TestCluster::with("--log-dirs 2")));
            })*
        }

        const CASES: &[(&str, fn(&dyn World))] = &[$((stringify!($case), $module::$case),)*];
    };
}

contract! {
    reads::metadata_shows_what_is_in_scope_and_creates_nothing,
    reads::storage_gives_each_replicas_size,
    reads::offsets_span_what_was_written,
    reads::the_quorum_has_a_leader_among_its_voters,
    reads::the_probe_times_every_broker,
    reads::the_ledger_keeps_last_values_in_the_order_of_writing,
    configs::an_override_is_told_from_an_inherited_value,
    configs::a_brokers_rate_hides_the_clusters_default,
    configs::a_bad_change_fails_alone_and_whole,
    configs::quotas_are_set_and_removed_by_entity,
    moves::a_move_shows_its_target_first_and_ends_there,
    moves::a_cancel_keeps_the_replicas_but_not_their_order,
    moves::a_reorder_applies_at_once_and_leaves_the_leader,
    moves::a_bad_target_fails_alone,
    moves::a_replica_moves_between_log_directories,
    moves::a_dead_broker_is_named_and_holds_up_only_what_needs_it,
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_oldest_kafka_keeps_the_contract() {
    let world = Real(TestCluster::private("--version 3.9.1 --log-dirs 2"));
    for (name, case) in CASES {
        eprintln!("{name}");
        world.0.reset();
        case(&world);
    }
    real_only::groups_show_their_commits(&world.0, &["classic"]);
}
