//! Brokers' traffic and directories before and after a change, as plans and dry runs show them.

use kastellan_planner::{BrokerId, Failure, Load};

use super::{Table, bytes, known, rate};

pub fn change(before: String, after: String) -> String {
    if before == after { after } else { format!("{before} -> {after}") }
}

/// Each directory's broker and path, and its bytes before and after. `None` if there are none.
pub fn dirs<'a>(rows: impl IntoIterator<Item = (String, &'a str, u64, u64)>) -> Option<Table> {
    let mut rows = rows.into_iter().peekable();
    rows.peek()?;
    let mut table = Table::new(["BROKER", "DIRECTORY", ">DATA"]);
    for (broker, path, before, after) in rows {
        table.row([broker, path.to_owned(), change(bytes(before), bytes(after))]);
    }
    Some(table)
}

/// The figures leave out what is unknown of `unknown` partitions.
pub fn worst_failure(before: Option<Failure>, after: Option<Failure>, unknown: u64) -> Option<String> {
    let words = |it: Failure| {
        format!(
            "if broker {} fails, broker {} sends {}",
            it.lost,
            it.heir,
            amount(Some(it.outbound_bytes_per_sec), unknown, |sum| rate(sum as f64))
        )
    };
    Some(match (before.filter(|&before| Some(before) != after), after?) {
        (Some(before), after) => {
            format!("Worst failure: today, {}; afterwards, {}.", words(before), words(after))
        }
        (None, after) => format!("Worst failure: {}.", words(after)),
    })
}

/// What is copied across racks, and what followers fetch across them before and after.
pub fn across_racks(copied: Option<u64>, replication: Option<(u64, u64)>) -> Option<String> {
    let copied =
        copied.filter(|&copied| copied > 0).map(|copied| format!("{} of the copied data", bytes(copied)));
    let replication = replication.filter(|&rates| rates != (0, 0));
    let replication = replication
        .map(|(before, after)| format!("replication of {}", change(rate(before as f64), rate(after as f64))));
    let parts: Vec<_> = copied.into_iter().chain(replication).collect();
    (!parts.is_empty()).then(|| format!("Across racks: {}.", parts.join(", and ")))
}

/// A sum that leaves out `unknown` partitions.
pub fn amount(sum: Option<u64>, unknown: u64, show: impl Fn(u64) -> String) -> String {
    match sum {
        None => "unknown".to_owned(),
        Some(sum) if unknown > 0 => format!("at least {}", show(sum)),
        Some(sum) => show(sum),
    }
}

/// Each broker before and after. `None` if no broker has any traffic, or none that is known.
pub fn traffic(rows: &[(BrokerId, Load, Load)]) -> Option<Table> {
    let mut all = rows.iter().flat_map(|(_, before, after)| [before, after]);
    let has_cpu = all.clone().any(|it| it.cpu_percent.is_some());
    all.find(|it| has_cpu || it.inbound_bytes_per_sec.max(it.outbound_bytes_per_sec) > Some(0))?;
    let headings = ["BROKER", ">LEADER TRAFFIC", ">INBOUND", ">OUTBOUND", ">OUT IF ONE FAILS"];
    let mut table = Table::new(headings.into_iter().chain(has_cpu.then_some(">CPU")));
    for (id, before, after) in rows {
        let cell = |figure: fn(&Load) -> (Option<u64>, u64)| {
            let show = |(sum, unknown)| amount(sum, unknown, |sum| rate(sum as f64));
            change(show(figure(before)), show(figure(after)))
        };
        let cpu = |it: &Load| known(it.cpu_percent, |percent| format!("{percent:.0}%"));
        let cells = [
            id.to_string(),
            cell(|it| (it.leader_bytes_per_sec, it.leaders_of_unknown_traffic)),
            cell(|it| (it.inbound_bytes_per_sec, it.replicas_of_unknown_traffic)),
            cell(|it| (it.outbound_bytes_per_sec, it.leaders_of_unknown_outbound)),
            cell(|it| (it.failover_bytes_per_sec, it.leaders_of_unknown_outbound)),
        ];
        table.row(cells.into_iter().chain(has_cpu.then(|| change(cpu(before), cpu(after)))));
    }
    Some(table)
}
