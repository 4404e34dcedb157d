//! What every store must do. The cases know only the traits, so a new kind of store is one more module below.

mod copies;
mod journal;
mod records;
mod store;

/// Runs each case on a new `$open`, which is a store and whatever must outlive it.
macro_rules! cases {
    ($mark:meta, $open:expr, $module:ident: $($case:ident),* $(,)?) => {$(
        #[tokio::test]
        #[$mark]
        async fn $case() {
            let (store, _place) = $open;
            crate::$module::$case(&*store).await;
        }
    )*};
}

macro_rules! journal_cases {
    ($mark:meta, $open:expr) => {
        cases!($mark, $open, journal:
            values_are_kept_apart_replaced_and_deleted,
            a_second_run_for_a_slot_or_a_key_fails_its_whole_commit_and_no_other,
            recovery_gives_unfinished_and_leased_runs_with_what_is_open_in_them,
            recovery_gives_the_last_word_on_leases_clusters_slots_and_the_instance,
            findings_are_read_by_cluster_and_policy_until_they_are_resolved,
        );
    };
}

macro_rules! store_cases {
    ($mark:meta, $open:expr) => {
        journal_cases!($mark, $open);
        cases!($mark, $open, store:
            runs_are_filtered_and_paged_newest_first,
            a_runs_rows_are_paged_in_order,
            findings_are_listed_counted_and_sent_once,
            a_sweep_moves_findings_to_a_clusters_new_name,
            a_notice_is_due_for_each_webhook_until_it_is_ended,
            samples_are_found_by_series_prefix_and_time,
            pruning_spares_what_is_unfinished_leased_or_recent_and_reuses_no_id,
            components_are_kept_while_an_unfinished_run_pins_them,
            any_text_and_any_number_of_rows_are_kept,
            a_closed_store_fails,
        );
    };
}

mod sqlite {
    store_cases!(cfg(test), {
        let folder = tempfile::tempdir().unwrap();
        (kastellan_store::SqliteStore::open(&folder.path().join("db")).await.unwrap(), folder)
    });
}

mod sqlite_in_memory {
    store_cases!(cfg(test), (kastellan_store::SqliteStore::in_memory().await.unwrap(), ()));
}

mod memory_journal {
    journal_cases!(cfg(test), (Box::new(kastellan_records::MemoryJournal::default()), ()));
}

mod on_postgres {
    store_cases!(ignore = "needs PostgreSQL", {
        let server = kastellan_test_postgres::TestPostgres::start();
        (crate::copies::lead(&server.url).await.1, server)
    });
}
