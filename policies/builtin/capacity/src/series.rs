//! Peaks, sums and trends of sampled series, in which NaN is a gap.

use kastellan_sdk::metrics::Series;

pub const MINUTE_MS: u64 = 60_000;
pub const HOUR_MS: u64 = 60 * MINUTE_MS;
pub const DAY_MS: u64 = 24 * HOUR_MS;

const MIN_TRAFFIC_TREND_DAYS: usize = 3;
const MIN_DISK_TREND_HOURS: usize = 6;
/// A trend compares every pair of points.
const MAX_TREND_POINTS: usize = 200;

/// The highest mean over `window_ms` of consecutive samples. A window never spans a gap.
pub fn peak(series: &Series, window_ms: u64) -> Option<f64> {
    highest_mean(&series.values, points(series, window_ms))
}

fn points(series: &Series, span_ms: u64) -> usize {
    usize::try_from(span_ms.div_ceil(series.step_ms.max(1))).unwrap_or(usize::MAX).max(1)
}

fn highest_mean(values: &[f64], window: usize) -> Option<f64> {
    let runs = values.split(|value| value.is_nan()).filter(|run| run.len() >= window);
    let highest_sums = runs.map(|run| {
        let first: f64 = run[..window].iter().sum();
        let slide = |(sum, highest): (f64, f64), (enters, leaves): (&f64, &f64)| {
            let sum = sum + enters - leaves;
            (sum, highest.max(sum))
        };
        run[window..].iter().zip(run).fold((first, first), slide).1
    });
    highest_sums.reduce(f64::max).map(|sum| sum / window as f64)
}

pub fn last(series: &Series) -> Option<f64> {
    series.values.iter().rev().copied().find(|value| !value.is_nan())
}

pub fn sampled_minutes(series: &Series) -> u64 {
    let samples = series.values.iter().filter(|value| !value.is_nan()).count() as u64;
    samples.saturating_mul(series.step_ms) / MINUTE_MS
}

/// Each point sums the parts that have a sample then, since a broker that is down takes no traffic. Parts
/// with a finer step than the others are averaged up to it.
pub fn sum(parts: &[&Series]) -> Option<Series> {
    let start_ms = parts.iter().map(|part| part.start_ms).min()?;
    let step_ms = parts.iter().map(|part| part.step_ms).max()?.max(1);
    let mut values: Vec<f64> = Vec::new();
    for part in parts {
        let offset = usize::try_from((part.start_ms - start_ms) / step_ms).ok()?;
        let means = part.values.chunks(points(part, step_ms)).map(mean);
        values.resize(values.len().max(offset + means.len()), f64::NAN);
        for (sum, value) in values[offset..].iter_mut().zip(means) {
            if let Some(value) = value {
                *sum = if sum.is_nan() { value } else { *sum + value };
            }
        }
    }
    Some(Series {
        subject: String::new(),
        start_ms,
        step_ms,
        values,
        measured: parts.iter().all(|it| it.measured),
    })
}

fn mean(values: &[f64]) -> Option<f64> {
    let known = values.iter().filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// How much the daily peak rises each day. A day that is mostly gaps may have missed its peak, and is left out.
pub fn daily_peak_growth(series: &Series, window_ms: u64) -> Option<f64> {
    let (day, window) = (points(series, DAY_MS), points(series, window_ms));
    let peak = |values: &[f64]| {
        highest_mean(values, window)
            .filter(|_| values.iter().filter(|value| !value.is_nan()).count() * 2 > day)
    };
    trend(series, day, MIN_TRAFFIC_TREND_DAYS, peak)
}

/// How much the hourly mean rises each day.
pub fn daily_growth(series: &Series) -> Option<f64> {
    let chunk = points(series, HOUR_MS).max(series.values.len().div_ceil(MAX_TREND_POINTS));
    trend(series, chunk, MIN_DISK_TREND_HOURS, |values| mean(values).filter(|_| values.len() == chunk))
}

/// The median slope between all pairs of chunks (Theil and Sen), which a weekend or a purge does not tilt.
fn trend(
    series: &Series,
    chunk: usize,
    min_chunks: usize,
    figure: impl Fn(&[f64]) -> Option<f64>,
) -> Option<f64> {
    let chunk_days = chunk as f64 * series.step_ms as f64 / DAY_MS as f64;
    let newest_first = series.values.rchunks(chunk).take(MAX_TREND_POINTS).enumerate();
    let figures: Vec<(f64, f64)> =
        newest_first.filter_map(|(age, values)| Some((age as f64 * chunk_days, figure(values)?))).collect();
    if figures.len() < min_chunks {
        return None;
    }
    let mut slopes: Vec<f64> = Vec::new();
    for (at, (age, newer)) in figures.iter().enumerate() {
        slopes.extend(figures[at + 1..].iter().map(|(older_age, older)| (newer - older) / (older_age - age)));
    }
    let middle = slopes.len() / 2;
    Some(*slopes.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// `None` if it is not growing, or nobody knows.
pub fn days_until_full(room: f64, growth_per_day: Option<f64>) -> Option<f64> {
    if room <= 0.0 {
        Some(0.0)
    } else {
        growth_per_day.filter(|&growth| growth >= 1.0).map(|growth| room / growth)
    }
}
