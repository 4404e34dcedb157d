//! Rewrites an expression for the `cron` crate, which has Quartz's meaning and not crontab's.

use kastellan_input::week::{DAYS, day_named};

/// Expressions of which any may match.
pub(crate) fn to_quartz(expression: &str) -> Result<Vec<String>, String> {
    let expression = match expression.to_lowercase().as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        _ => expression,
    };
    let fields: Vec<&str> = expression.split_whitespace().collect();
    match fields[..] {
        [minute, hour, day, month, weekday] => {
            let weekdays = weekdays(weekday, true)?;
            let with = |day: &str, weekdays: &str| format!("0 {minute} {hour} {day} {month} {weekdays}");
            // When both days are restricted, crontab fires on either.
            let restricted = |field: &str| !field.starts_with(['*', '?']);
            Ok(if restricted(day) && restricted(weekday) {
                vec![with(day, "*"), with("*", &weekdays)]
            } else {
                vec![with(day, &weekdays)]
            })
        }
        [second, minute, hour, day, month, weekday, ref year @ ..] if year.len() <= 1 => {
            if day.contains(['L', 'l', 'W', 'w']) || weekday.contains(['#', 'L']) {
                return Err("Quartz's L, W and # are not supported".to_owned());
            }
            Ok(vec![format!(
                "{second} {minute} {hour} {day} {month} {} {}",
                weekdays(weekday, false)?,
                year.concat()
            )])
        }
        _ => Err(format!("it has {} fields, where crontab has five and Quartz six or seven", fields.len())),
    }
}

/// Spells the weekdays out by name.
fn weekdays(field: &str, crontab: bool) -> Result<String, String> {
    // Counted from Sunday, which is both 0 and 7.
    let day = |word: &str| match (word.parse::<usize>(), day_named(word)) {
        (Ok(_), _) if !crontab => Err(format!(
            "the weekday {word} is ambiguous with six or seven fields; write its name, such as MON"
        )),
        (Ok(number @ 0..=7), _) => Ok(number),
        (_, Some(from_monday)) => Ok((from_monday + 1) % 7),
        _ => Err(format!("{word} is not a weekday")),
    };
    let mut names = Vec::new();
    for item in field.split(',') {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" || range == "?" => (0, 6),
            Some((first, last)) => (day(first)?, day(last)?),
            None => (day(range)?, if step.is_some() { 7 } else { day(range)? }),
        };
        let step = step.map_or(Some(1), |step| step.parse().ok().filter(|&step| step > 0));
        let days = (first..=if last < first { last + 7 } else { last })
            .step_by(step.ok_or(format!("{item} has a bad step"))?);
        names.extend(days.map(|day| &DAYS[(day + 6) % 7][..3]));
    }
    Ok(names.join(","))
}
