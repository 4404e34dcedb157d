//! One suite for real Kafka and the simulated cluster, so that the two cannot drift apart.

mod availability;
mod configs;
mod directories;
mod moves;
mod production;
mod reads;
mod real;
mod real_only;
mod records;
mod simulated;
mod world;

use kastellan_tests::{Profile, TestCluster};
use real::Real;
use simulated::Simulated;
use world::World;

macro_rules! contract {
    ($($module:ident::$case:ident,)*) => {
        mod simulator {
            $(#[test]
            fn $case() {
                for profile in [super::Profile::Basic, super::Profile::Production, super::Profile::ZooKeeper] {
                    eprintln!("{profile:?}");
                    super::$module::$case(&super::Simulated::new(profile));
                }
            })*
        }

        mod kafka {
            $(#[test]
            #[ignore = "needs Kafka"]
            fn $case() {
                super::$module::$case(&super::Real::new(&super::TestCluster::with("--log-dirs 2")));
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
    reads::every_broker_answers_a_ping,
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
    moves::a_dead_broker_is_named_and_holds_up_only_what_needs_it,
    records::batches_are_whole_and_add_up_to_the_log,
    records::a_transaction_ends_in_a_marker_that_takes_an_offset,
    records::a_deletion_is_exact_and_a_new_replica_copies_only_what_is_left,
    records::a_bad_deletion_fails_alone,
    availability::replicas_that_are_being_added_count_towards_the_minimum_isr,
    availability::a_stopped_broker_stays_eligible_and_registered,
    directories::a_replica_moves_between_log_directories,
    directories::a_new_replica_goes_to_the_directory_with_the_fewest_logs,
    directories::a_cordoned_directory_takes_no_replica,
    directories::a_failed_directory_is_named_and_its_replicas_are_offline,
    directories::only_the_directories_show_a_topic_that_acls_hide,
}

#[test]
fn the_simulator_clears_eligible_replicas() {
    availability::writing_the_minimum_isr_clears_eligible_replicas(&Simulated::new(Profile::Production));
}

/// It needs a cluster of its own. Once such a topic is deleted, the controller of Kafka 4.4 resigns whenever it is
/// asked to unregister the broker that was eligible.
#[test]
#[ignore = "needs Kafka"]
fn slow_kafka_clears_eligible_replicas() {
    let kafka = TestCluster::private("--profile production --controllers 1");
    availability::writing_the_minimum_isr_clears_eligible_replicas(&Real::new(&kafka));
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_oldest_kafka_keeps_the_contract() {
    let kafka = TestCluster::private("--version 3.9.1 --log-dirs 2");
    for (name, case) in CASES {
        eprintln!("{name}");
        kafka.reset();
        case(&Real::new(&kafka));
    }
    real_only::groups_show_their_members_and_commits(&kafka, &["classic"]);
}
