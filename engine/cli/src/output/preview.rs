//! What a dry run foresees: the cost of a run, and each broker before and after it.

use std::cmp::Reverse;
use std::time::Duration;

use kastellan_planner as planner;
use kastellan_records::ActionKind;
use kastellan_runtime::{BrokerChange, Failure, Load, Preview, RunView};

use super::{Table, actions, bytes, count, duration, gist, indent, loads, one_line, paragraphs};

const MAX_BRIEF_ROWS: usize = 8;

/// How much would change, be copied and be lost.
pub fn cost(run: &RunView, preview: &Preview) -> String {
    let mut lines = Vec::new();
    if !preview.action_counts.is_empty() {
        if gist::summary(run).is_none() {
            lines.push(format!("It would make {}.", actions::counts(run, preview)));
        }
        let took = duration(Duration::try_from_secs_f64(preview.duration_secs).unwrap_or_default());
        let took = if preview.waits_for_window {
            format!("{took}, including the wait for its window")
        } else {
            took
        };
        let reassigns = preview.action_counts.contains_key(ActionKind::Reassign.name());
        lines.extend(match preview.bytes_to_copy {
            0 if preview.moves_of_unknown_size > 0 => {
                Some("It would copy an unknown amount of data.".to_owned())
            }
            0 if reassigns => Some("It would copy no data.".to_owned()),
            0 => (preview.duration_secs >= 1.0).then(|| format!("It would take about {took}.")),
            copied if preview.throttle_bounds != run.throttle_bounds => Some(format!(
                "It would copy {}. Its duration under the new throttle is not known yet.",
                bytes(copied)
            )),
            copied => Some(format!("It would copy {} in about {took}.", bytes(copied))),
        });
    }
    if preview.moves_of_unknown_size > 0 && preview.bytes_to_copy > 0 {
        let moves = count(preview.moves_of_unknown_size as usize, "move");
        lines.push(format!("That does not count {moves} of unknown size."));
    }
    if preview.bytes_to_copy > 0 || preview.moves_of_unknown_size > 0 {
        lines.extend(actions::first_throttle(run, preview));
    }
    lines.extend(preview.irreversible.iter().map(|change| format!("IRREVERSIBLE: {}", one_line(change))));
    lines.extend(
        preview.error.iter().map(|error| format!("Its dry run failed: {}", one_line(&error.to_string()))),
    );
    lines.join("\n")
}

/// One short table: of the log directories if data moves only between those, and else of the brokers that change.
pub fn what_changes(preview: &Preview) -> String {
    let held = |load: &Load| (load.replicas, load.leaders, load.size_bytes);
    let takes_part = |it: &&BrokerChange| held(&it.before) != held(&it.after) || it.bytes_out > 0;
    let mut changed: Vec<_> = preview.brokers.iter().filter(takes_part).collect();
    // Where not all fit, those that are filled or drained matter most.
    changed.sort_by_key(|it| {
        let (before, after) = (&it.before, &it.after);
        Reverse((before.replicas.abs_diff(after.replicas), before.leaders.abs_diff(after.leaders)))
    });
    let shown = changed.len().min(MAX_BRIEF_ROWS);
    changed[..shown].sort_by_key(|it| it.id);
    let stays_on_brokers = !preview.dirs.is_empty() && preview.brokers.iter().all(|it| it.bytes_in == 0);
    let (table, rows) = match stays_on_brokers {
        true => (dirs(preview, MAX_BRIEF_ROWS), preview.dirs.len()),
        false => (brokers(changed.iter().copied().take(MAX_BRIEF_ROWS)), changed.len()),
    };
    let more = (rows > MAX_BRIEF_ROWS).then(|| format!("\nand {} more", rows - MAX_BRIEF_ROWS));
    table.map(|table| indent(&format!("{table}{}", more.unwrap_or_default()))).unwrap_or_default()
}

fn brokers<'a>(rows: impl Iterator<Item = &'a BrokerChange> + Clone) -> Option<Table> {
    rows.clone().next()?;
    let copies = rows.clone().any(|it| it.bytes_in > 0 || it.bytes_out > 0);
    let headings = [">BROKER", "RACK", ">REPLICAS", ">LEADERS", ">DATA"];
    let mut table =
        Table::new(headings.into_iter().chain([">RECEIVES", ">SENDS"].into_iter().filter(|_| copies)));
    for broker in rows {
        let change = |show: fn(&Load) -> String| loads::change(show(&broker.before), show(&broker.after));
        let cells = [
            broker.id.to_string(),
            broker.rack.clone().unwrap_or_else(|| "-".to_owned()),
            change(|load| load.replicas.to_string()),
            change(|load| load.leaders.to_string()),
            change(|load| bytes(load.size_bytes)),
        ];
        table.row(
            cells
                .into_iter()
                .chain([broker.bytes_in, broker.bytes_out].map(bytes).into_iter().filter(|_| copies)),
        );
    }
    Some(table)
}

fn dirs(preview: &Preview, most: usize) -> Option<Table> {
    let rows = preview.dirs.iter().take(most);
    loads::dirs(rows.map(|it| (it.broker.to_string(), &*it.path, it.bytes_before, it.bytes_after)))
}

/// Each broker's replicas, traffic and log directories.
pub fn tables(preview: &Preview) -> String {
    let traffic = |load: Load| planner::Load {
        leader_bytes_per_sec: load.leader_bytes_per_sec,
        inbound_bytes_per_sec: load.inbound_bytes_per_sec,
        outbound_bytes_per_sec: load.outbound_bytes_per_sec,
        failover_bytes_per_sec: load.failover_bytes_per_sec,
        cpu_percent: load.cpu_percent,
        ..Default::default()
    };
    let rows: Vec<_> = preview
        .brokers
        .iter()
        .map(|it| (planner::BrokerId(it.id.0), traffic(it.before), traffic(it.after)))
        .collect();
    let (traffic, unknown) = (loads::traffic(&rows), preview.partitions_of_unknown_traffic as usize);
    let caveat = (traffic.is_some() && unknown > 0)
        .then(|| format!("Some traffic of {} is unknown.", count(unknown, "partition")));
    let tables = brokers(preview.brokers.iter()).into_iter().chain(traffic).chain(dirs(preview, usize::MAX));
    let mut lines = Vec::from_iter(caveat);
    let failure = |it: Failure| planner::Failure {
        lost: planner::BrokerId(it.lost.0),
        heir: planner::BrokerId(it.heir.0),
        outbound_bytes_per_sec: it.outbound_bytes_per_sec,
    };
    let [before, after] =
        [preview.worst_failure_before, preview.worst_failure_after].map(|it| it.map(failure));
    lines.extend(loads::worst_failure(before, after, preview.partitions_of_unknown_traffic));
    let replication = preview
        .replication_across_racks_bytes_per_sec_before
        .zip(preview.replication_across_racks_bytes_per_sec_after);
    lines.extend(loads::across_racks(preview.bytes_across_racks, replication));
    paragraphs(tables.map(|table| indent(&table.to_string())).chain([lines.join("\n")]).collect())
}
