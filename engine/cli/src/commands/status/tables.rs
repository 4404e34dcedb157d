//! The views as text. `-` is unknown, and `~` marks an estimate.

use std::fmt::Display;

use kastellan_model::show_brokers;
use kastellan_sampler::{
    BrokerView, ClientRequest, ClientView, ClusterSummary, ControllerChange, Figure, GroupView,
    PartitionView, QuotaView, RegionView, ThrottledClients, TopicShare, TopicView,
};

use crate::output::{self, Table, known};

type Column<'a, T> = (&'a str, fn(&T) -> String);

fn table<T>(rows: &[T], columns: &[Column<'_, T>]) -> Table {
    let mut table = Table::new(columns.iter().map(|&(heading, _)| heading));
    for row in rows {
        table.row(columns.iter().map(|(_, cell)| cell(row)));
    }
    table
}

fn plain(value: Option<impl Display>) -> String {
    known(value, |value| value.to_string())
}

fn bytes(bytes: Option<u64>) -> String {
    known(bytes, output::bytes)
}

fn figure(figure: Option<Figure>, show: impl FnOnce(f64) -> String) -> String {
    known(figure, |figure| format!("{}{}", if figure.measured { "" } else { "~" }, show(figure.value)))
}

fn rate(rate: Option<Figure>) -> String {
    figure(rate, output::rate)
}

fn messages(rate: Option<Figure>) -> String {
    figure(rate, |rate| format!("{rate:.*}", usize::from(rate > 0.0 && rate < 10.0)))
}

fn percent(percent: Option<f64>) -> String {
    known(percent, |percent| match percent {
        _ if percent > 0.0 && percent < 1.0 => "<1%".to_owned(),
        _ if percent > 99.0 && percent < 100.0 => ">99%".to_owned(),
        _ => format!("{percent:.0}%"),
    })
}

/// For a percentage that the server has truncated, and the `count` that it is of.
fn truncated(percent: usize, count: usize) -> String {
    if percent == 0 && count > 0 { "<1%".to_owned() } else { format!("{percent}%") }
}

fn at_least(figure: Option<String>, is_partial: bool) -> String {
    known(figure, |figure| if is_partial { format!("at least {figure}") } else { figure })
}

fn disk(used: Option<u64>, total: Option<u64>) -> String {
    known(used.zip(total.filter(|&total| total > 0)), |(used, total)| {
        format!("{} of {}", percent(Some(100.0 * used as f64 / total as f64)), output::bytes(total))
    })
}

/// A sum would hide a full volume behind an empty one.
fn fullest_disk(broker: &BrokerView) -> String {
    known(broker.fullest_dir(), |dir| {
        let space = disk(dir.used_bytes, dir.total_bytes);
        let is_alone = broker.log_dirs.iter().all(|other| other.volume == dir.volume);
        if is_alone { space } else { format!("{space} ({})", dir.path) }
    })
}

fn words(words: impl IntoIterator<Item = impl Display>) -> String {
    let words: Vec<String> = words.into_iter().map(|word| word.to_string()).collect();
    if words.is_empty() { "-".to_owned() } else { words.join(",") }
}

pub fn summary(cluster: &ClusterSummary) -> String {
    let lines = [
        format!(
            "Brokers     {} of {} alive; controller {}",
            plain(cluster.live_brokers),
            plain(cluster.brokers),
            plain(cluster.controller)
        ),
        format!(
            "Partitions  {} in {}: {} offline, {} under-replicated, {} moving, {} not on the preferred leader",
            plain(cluster.partitions),
            known(cluster.topics, |topics| output::count(topics, "topic")),
            plain(cluster.offline_partitions),
            plain(cluster.under_replicated_partitions),
            plain(cluster.moving_partitions),
            plain(cluster.not_preferred_partitions)
        ),
        format!("Data        {}", bytes(cluster.log_bytes)),
        match cluster.bytes_in_per_sec {
            Some(_) => format!(
                "Traffic     {} in, {} messages/s{}",
                rate(cluster.bytes_in_per_sec),
                messages(cluster.messages_in_per_sec),
                cluster.bytes_out_per_sec.map(|out| format!(", {} out", rate(Some(out)))).unwrap_or_default()
            ),
            None => "Traffic     not measured yet; --rates measures it now".to_owned(),
        },
    ];
    lines.iter().map(|line| output::one_line(line)).collect::<Vec<_>>().join("\n")
}

fn broker_state(broker: &BrokerView) -> String {
    let life = match (broker.alive, broker.failed_dirs().next()) {
        (false, _) => "down",
        (true, Some(_)) => "failed-disk",
        (true, None) if broker.silent => "not-answering",
        (true, None) => "up",
    };
    let marks = broker.marks.iter().cloned().map(String::from);
    words([life].into_iter().chain(broker.controller.then_some("controller")).map(str::to_owned).chain(marks))
}

pub fn brokers(rows: &[BrokerView]) -> Table {
    table(
        rows,
        &[
            ("BROKER", |it| it.id.to_string()),
            ("RACK", |it| plain(it.rack.as_ref())),
            ("STATE", broker_state),
            (">LEADERS", |it| it.leaders.to_string()),
            (">REPLICAS", |it| it.replicas.to_string()),
            (">OUT OF SYNC", |it| it.out_of_sync_replicas.to_string()),
            (">DATA", |it| bytes(it.log_bytes)),
            (">DISK", fullest_disk),
            (">IN", |it| rate(it.bytes_in_per_sec)),
            (">OUT", |it| rate(it.bytes_out_per_sec)),
            (">MSG/S", |it| messages(it.messages_in_per_sec)),
            (">CPU", |it| percent(it.cpu_percent)),
        ],
    )
}

pub fn log_dirs(broker: &BrokerView) -> Table {
    let mut table = Table::new(["DIRECTORY", "STATE", ">VOLUME", ">DISK", ">DATA"]);
    for dir in &broker.log_dirs {
        let is_removed = broker.marks.iter().any(|mark| mark.removed_dir() == Some(&dir.path));
        let life = if dir.failed { "failed" } else { "online" };
        let marks = is_removed.then_some("removed").into_iter().chain(dir.cordoned.then_some("cordoned"));
        table.row([
            dir.path.clone(),
            words([life].into_iter().chain(marks)),
            plain(dir.volume),
            disk(dir.used_bytes, dir.total_bytes),
            bytes(dir.log_bytes),
        ]);
    }
    table
}

pub fn shares(rows: &[TopicShare]) -> Table {
    table(
        rows,
        &[
            ("TOPIC", |it| it.topic.clone()),
            (">LEADERS", |it| it.leaders.to_string()),
            (">REPLICAS", |it| it.replicas.to_string()),
            (">DATA", |it| bytes(it.log_bytes)),
            (">OF DATA", |it| percent(it.log_percent)),
            (">IN", |it| rate(it.bytes_in_per_sec)),
            (">OF TRAFFIC", |it| percent(it.bytes_in_percent)),
        ],
    )
}

pub fn topics(rows: &[TopicView]) -> Table {
    table(
        rows,
        &[
            ("TOPIC", |it| it.name.clone()),
            (">PARTITIONS", |it| it.partitions.to_string()),
            (">RF", |it| match (it.min_replication_factor, it.max_replication_factor) {
                (least, most) if least < most => format!("{least}-{most}"),
                (_, most) => most.to_string(),
            }),
            (">BROKERS", |it| it.brokers.to_string()),
            (">SPREAD", |it| truncated(it.spread_percent, it.brokers)),
            (">SKEW", |it| truncated(it.skew_percent, it.skewed_brokers)),
            (">LEADER SKEW", |it| truncated(it.leader_skew_percent, it.leader_skewed_brokers)),
            (">OFFLINE", |it| it.offline_partitions.to_string()),
            (">UNDER-REPL", |it| truncated(it.under_replicated_percent, it.under_replicated_partitions)),
            (">PREFERRED", |it| {
                truncated(it.preferred_percent, it.partitions.saturating_sub(it.not_preferred_partitions))
            }),
            (">SIZE", |it| at_least(it.size_bytes_at_least.map(output::bytes), it.size_bytes.is_none())),
            (">OFFSETS", |it| plain(it.end_offsets)),
            (">IN", |it| rate(it.bytes_in_per_sec)),
            (">MSG/S", |it| messages(it.messages_in_per_sec)),
        ],
    )
}

pub fn partitions(rows: &[PartitionView]) -> Table {
    table(
        rows,
        &[
            ("PARTITION", |it| format!("{}-{}", it.topic, it.partition)),
            ("LEADER", |it| it.leader.map_or("none".to_owned(), |leader| leader.to_string())),
            ("REPLICAS", |it| show_brokers(&it.replicas)),
            ("IN SYNC", |it| show_brokers(&it.isr)),
            ("MOVE", |it| {
                words(
                    it.adding
                        .iter()
                        .map(|id| format!("+{id}"))
                        .chain(it.removing.iter().map(|id| format!("-{id}"))),
                )
            }),
            (">SIZE", |it| bytes(it.size_bytes)),
            (">START", |it| plain(it.start_offset)),
            (">END", |it| plain(it.end_offset)),
            (">IN", |it| rate(it.bytes_in_per_sec)),
            (">MSG/S", |it| messages(it.messages_in_per_sec)),
        ],
    )
}

pub fn groups(rows: &[GroupView]) -> Table {
    table(
        rows,
        &[
            ("GROUP", |it| it.id.clone()),
            ("PROTOCOL", |it| it.protocol.clone()),
            ("STATE", |it| it.state.clone()),
            (">MEMBERS", |it| plain(it.members)),
            (">LAG", |it| {
                let is_partial = it.lag.is_none() || it.partial.uncommitted_partitions > 0;
                at_least(it.partial.lag_at_least.map(|records| records.to_string()), is_partial)
            }),
            (">LOST", |it| {
                let lost = it.lost.or(it.partial.lost_at_least.filter(|&records| records > 0));
                at_least(lost.map(|records| records.to_string()), it.lost.is_none())
            }),
            ("PARTITIONS NOT COUNTED", |it| {
                let causes = [
                    (it.partial.unknown_partitions, "unreadable"),
                    (it.partial.uncommitted_partitions, "without a commit"),
                ];
                let causes = causes
                    .iter()
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, why)| format!("{count} {why}"));
                causes.reduce(|all, one| format!("{all}, {one}")).unwrap_or_else(|| "none".to_owned())
            }),
            ("TOPICS", |it| match &it.topics[..] {
                few @ ([] | [_] | [_, _] | [_, _, _]) => words(few.iter().map(|topic| &topic.topic)),
                many => output::count(many.len(), "topic"),
            }),
        ],
    )
}

pub fn regions(rows: &[RegionView]) -> Table {
    table(
        rows,
        &[
            ("REGION", |it| it.name.clone()),
            ("BROKERS", |it| show_brokers(&it.brokers)),
            (">ALIVE", |it| it.live_brokers.to_string()),
            (">CAPACITY", |it| {
                let guess = if it.capacity_is_default { " (a guess)" } else { "" };
                format!("{}{guess}", output::rate(it.capacity_bytes_per_sec as f64))
            }),
            (">IN", |it| rate(it.bytes_in_per_sec)),
            (">DISK", |it| disk(it.disk_used_bytes, it.disk_total_bytes)),
            (">FULLEST DISK", |it| percent(it.fullest_disk_percent)),
            ("LOGICAL CLUSTERS", |it| words(&it.logical_clusters)),
        ],
    )
}

pub fn quotas(rows: &[QuotaView]) -> Table {
    table(
        rows,
        &[
            ("ENTITY", |it| it.subject.clone()),
            ("KEY", |it| it.key.clone()),
            (">PER BROKER", |it| {
                if it.key.ends_with("byte_rate") { output::rate(it.value) } else { it.value.to_string() }
            }),
            ("THROTTLED", |it| plain(it.throttled.map(|throttled| if throttled { "yes" } else { "no" }))),
        ],
    )
}

pub fn clients(rows: &[ClientView]) -> Table {
    table(
        rows,
        &[
            ("CLIENT", |it| it.subject.clone()),
            ("REQUEST", |it| {
                if it.request == ClientRequest::Produce { "produce" } else { "fetch" }.to_owned()
            }),
            (">RATE", |it| at_least(it.bytes_per_sec.map(output::rate), it.partial)),
            (">DELAY", |it| format!("{:.0}ms", it.throttle_ms.ceil())),
            (
                "DELAYED BY",
                |it| if it.brokers.is_empty() { "-".to_owned() } else { show_brokers(&it.brokers) },
            ),
        ],
    )
}

/// Nothing if nobody is throttled, or the config names no metrics that could tell.
pub fn throttled(clients_now: &ThrottledClients) -> Option<String> {
    let ThrottledClients { items, unread_brokers, .. } = clients_now;
    let listed = (!items.is_empty()).then(|| format!("Throttled now:\n{}", clients(items)));
    let unread = (!unread_brokers.is_empty()).then(|| {
        format!(
            "Cannot tell who is throttled on brokers {}: their metrics cannot be read.",
            show_brokers(unread_brokers)
        )
    });
    listed.into_iter().chain(unread).reduce(|listed, unread| format!("{listed}\n{unread}"))
}

pub fn controllers(rows: &[ControllerChange]) -> Table {
    table(
        rows,
        &[
            ("FIRST SEEN", |it| output::time(it.at)),
            ("CONTROLLER", |it| it.controller.map_or("none".to_owned(), |id| id.to_string())),
            ("BEFORE", |it| plain(it.previous)),
            (">EPOCH", |it| it.epoch.to_string()),
        ],
    )
}
