//! The settings as users write them, and as the steps use them.

use kastellan_input::week::Window;
use kastellan_input::{Bytes, Rate, Span};
use kastellan_sdk::retention::Limit as RetentionLimit;
use kastellan_sdk::{BrokerId, Error, Result, Value, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;
use serde_json::value::RawValue;
use wildmatch::WildMatch;

use crate::context::Context;
use crate::governor::Bounds;
use crate::shorthand::OrShort;
use crate::words;

const MIB: u64 = 1 << 20;
/// Kafka does not keep to a lower rate.
const LOWEST_RATE: u64 = MIB;
const DEFAULT_RATE: u64 = 20 * MIB;
const DEFAULT_BOUNDS: Bounds = Bounds { min: 5 * MIB, max: 80 * MIB };
const MINUTE_MS: u64 = 60_000;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Written {
    /// The moves to make, as Kafka's reassignment JSON or a file that holds it. Its `log_dirs` are applied
    /// too.
    #[schemars(with = "Option<Value>")]
    pub plan: Option<Box<RawValue>>,
    /// For policies that hand over to this one, in place of `plan`: the name under which the run has stored
    /// the plan.
    pub plan_file: Option<String>,
    /// The most partitions that one broker sends or receives at the same time. A partition's leader is its
    /// sender. Default: 5.
    #[schemars(range(min = 1, max = 1000))]
    max_moves_per_broker: Option<u32>,
    /// The replication throttle per broker. Give one fixed rate, `none` for no limit, or `initial`, `min` and
    /// `max` for a rate that follows the cluster's health. Default: starts at 20MiB/s, and stays between
    /// 5MiB/s and 80MiB/s.
    #[schemars(with = "Option<OrShort<Throttle, Fixed>>")]
    throttle: Option<Value>,
    /// How often the throttle may be raised. Default: 1m.
    adjust_every: Option<Span>,
    /// Send test records to each broker, and halve its throttle when a write takes longer than this. Default:
    /// no test records are sent.
    max_produce_latency: Option<Span>,
    /// Deletes data for good: remove each topic's oldest records just before it moves, so that less is
    /// copied. A duration alone is short for `retention.time`. It needs the `retention` grant. Default:
    /// nothing is deleted.
    #[schemars(with = "Option<OrShort<Trim, Span>>")]
    retention: Option<Value>,
    /// Move this many small partitions first, and stop if one fails or the cluster gets less healthy.
    /// Default: 0.
    canary: Option<u32>,
    /// How long to watch the cluster's health after the canary moves. Default: 30s.
    canary_wait: Option<Span>,
    /// What happens to unfinished moves when the maintenance window closes. Default: slow.
    on_window_close: Option<WindowClose>,
    /// Cancel a move that has made no progress for this long, and go on with the others. Default: 30m.
    stall_timeout: Option<Span>,
    /// How long to wait for a broker that is down, or for another tool's moves, before the run fails.
    /// Default: 24h.
    max_wait: Option<Span>,
    /// Go on starting moves although these brokers are down. Default: wait for every broker that holds
    /// replicas, unless the plan takes replicas off it.
    #[serde(default)]
    ignore_down_brokers: Vec<BrokerId>,
    /// Elect each partition's preferred leader after its move. Default: true.
    elect_leaders: Option<bool>,
    /// Accept a plan that changes the number of a partition's replicas.
    #[serde(default)]
    allow_replication_factor_change: bool,
    /// Another policy to run, as part of the same run, once every partition is where the plan says.
    #[schemars(extend("x-continues-as" = true))]
    pub then: Option<Then>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Throttle {
    /// The rate per broker at the start. If you give it without `min` or `max`, the rate stays there, unless
    /// `max_produce_latency` lowers it. Default: 20MiB/s.
    initial: Option<Rate>,
    /// The lowest rate per broker. Default: 5MiB/s, or 1MiB/s if you give `initial` and `max`.
    min: Option<Rate>,
    /// The highest rate per broker. Default: 80MiB/s, or `initial` if you give that.
    max: Option<Rate>,
    /// Another `min` or `max` for some times of the week. The first entry whose window is open applies.
    #[serde(default)]
    schedule: Vec<Scheduled>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Scheduled {
    /// When this entry applies, such as `Mon-Fri 09:00-18:00`, in the job's time zone.
    window: Window,
    /// The lowest rate per broker during this window.
    min: Option<Rate>,
    /// The highest rate per broker during this window.
    max: Option<Rate>,
}

/// One rate, or "none".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = ["string", "number"]))]
struct Fixed(Option<Rate>);

impl TryFrom<Value> for Fixed {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> std::result::Result<Self, Self::Error> {
        let none = value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("none"));
        if none { Ok(Self(None)) } else { Rate::deserialize(value).map(|rate| Self(Some(rate))) }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Trim {
    /// Delete the records that are older than this.
    time: Option<Span>,
    /// Delete each partition's oldest records, down to this size. If you also give `time`, the one that
    /// deletes more decides.
    size: Option<Bytes>,
    /// How long to wait for a tiered topic's local logs to shrink, or for a rebalancing consumer group to
    /// show its topics. It may be 12h at most. Default: 10m.
    deadline: Option<Span>,
    /// Delete records only from these topics. `*` matches any text. Default: all that the plan copies.
    #[serde(default)]
    topics: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WindowClose {
    /// The moves go on at the lowest safe rate.
    #[default]
    Slow,
    /// The moves are cancelled, and start again in the next window.
    Cancel,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Then {
    /// The name of the policy to run next.
    pub policy: String,
    /// That policy's settings.
    #[serde(default)]
    pub settings: Map<String, Value>,
}

#[derive(Debug)]
pub struct Settings {
    pub max_moves_per_broker: usize,
    rates: Option<Rates>,
    pub adjust_every_ms: u64,
    pub max_produce_latency_ms: Option<u64>,
    pub retention: Option<Retention>,
    pub canary: usize,
    pub canary_wait_ms: u64,
    pub on_window_close: WindowClose,
    pub stall_timeout_ms: u64,
    pub max_wait_ms: u64,
    pub ignore_down_brokers: Vec<BrokerId>,
    pub elect_leaders: bool,
    pub allow_replication_factor_change: bool,
}

#[derive(Debug)]
struct Rates {
    initial: u64,
    bounds: Bounds,
    /// For a closed window.
    lowest: u64,
    schedule: Vec<(Window, Bounds)>,
}

#[derive(Debug)]
pub struct Retention {
    pub limit: RetentionLimit,
    pub deadline_ms: u64,
    topics: Vec<WildMatch>,
}

impl Retention {
    fn new(trim: Trim) -> Result<Self> {
        if trim.time.is_none() && trim.size.is_none() {
            bail!("retention: give a time or a size to keep");
        }
        if trim.deadline.is_some_and(|deadline| millis(deadline) > 12 * 60 * MINUTE_MS) {
            bail!("retention.deadline: it may be 12h at most");
        }
        Ok(Self {
            limit: RetentionLimit { ms: trim.time.map(millis), bytes: trim.size.map(|size| size.0) },
            deadline_ms: period("retention.deadline", trim.deadline, 10 * MINUTE_MS)?,
            topics: trim.topics.iter().map(|pattern| WildMatch::new(pattern)).collect(),
        })
    }

    pub fn covers(&self, topic: &str) -> bool {
        self.topics.is_empty() || self.topics.iter().any(|pattern| pattern.matches(topic))
    }
}

impl Settings {
    pub fn new(written: &Written) -> Result<Self> {
        let throttle = match OrShort::read("throttle", written.throttle.as_ref())? {
            None => Some(Throttle::default()),
            Some(OrShort::Table(throttle)) => Some(throttle),
            Some(OrShort::Short(Fixed(rate))) => {
                rate.map(|rate| Throttle { initial: Some(rate), ..Throttle::default() })
            }
        };
        let probed = written.max_produce_latency.is_some();
        if probed && throttle.is_none() {
            bail!("max_produce_latency: there is no rate to cut, since throttle is \"none\"");
        }
        let trim = OrShort::read("retention", written.retention.as_ref())?.map(|retention| match retention {
            OrShort::Table(trim) => trim,
            OrShort::Short(time) => Trim { time: Some(time), ..Trim::default() },
        });
        let max_moves_per_broker = written.max_moves_per_broker.unwrap_or(5) as usize;
        if !(1..=1000).contains(&max_moves_per_broker) {
            bail!("max_moves_per_broker: {max_moves_per_broker} is not between 1 and 1000");
        }
        Ok(Self {
            max_moves_per_broker,
            rates: throttle.map(|throttle| Rates::new(throttle, probed)).transpose()?,
            adjust_every_ms: period("adjust_every", written.adjust_every, MINUTE_MS)?,
            max_produce_latency_ms: written.max_produce_latency.map(millis),
            retention: trim.map(Retention::new).transpose()?,
            canary: written.canary.unwrap_or(0) as usize,
            canary_wait_ms: written.canary_wait.map_or(30_000, millis),
            on_window_close: written.on_window_close.unwrap_or_default(),
            stall_timeout_ms: period("stall_timeout", written.stall_timeout, 30 * MINUTE_MS)?,
            max_wait_ms: period("max_wait", written.max_wait, 24 * 60 * MINUTE_MS)?,
            ignore_down_brokers: written.ignore_down_brokers.clone(),
            elect_leaders: written.elect_leaders.unwrap_or(true),
            allow_replication_factor_change: written.allow_replication_factor_change,
        })
    }

    pub fn initial_rate(&self) -> Option<u64> {
        self.rates.as_ref().map(|rates| rates.initial)
    }

    /// The bounds now; `None` for no throttle.
    pub fn bounds(&self, context: &Context) -> Option<Bounds> {
        let Some(rates) = &self.rates else {
            return context.operator_max.map(|max| Bounds { min: max, max });
        };
        let local_secs = (context.now_ms / 1000).saturating_add_signed(context.utc_offset_secs.into());
        let scheduled = rates.schedule.iter().find(|(window, _)| window.contains(local_secs));
        let bounds = scheduled.map_or(rates.bounds, |(_, bounds)| *bounds);
        Some(bounds.overruled(context.operator_min, context.operator_max))
    }

    /// The most that the settings allow at any time of day, or an operator does if that is more. An operator's
    /// lower limit is taken as passing.
    pub fn highest_rate(&self, context: &Context) -> Option<u64> {
        let rates = self.rates.as_ref()?;
        let maxima = rates.schedule.iter().map(|(_, bounds)| bounds.max);
        Some(maxima.chain(context.operator_min).chain(context.operator_max).fold(rates.bounds.max, u64::max))
    }

    pub fn lowest_rate(&self, context: &Context) -> u64 {
        context.operator_min.unwrap_or(self.rates.as_ref().map_or(LOWEST_RATE, |rates| rates.lowest))
    }
}

impl Rates {
    fn new(throttle: Throttle, probed: bool) -> Result<Self> {
        let [initial, min, max] =
            [throttle.initial, throttle.min, throttle.max].map(|rate| rate.map(|rate| rate.0));
        ascending("throttle", &[("min", min), ("initial", initial), ("max", max)])?;
        let (initial, bounds) = match initial {
            None => {
                let bounds = DEFAULT_BOUNDS.overruled(min, max);
                let usual_min = bounds.min.min((bounds.max / 4).max(LOWEST_RATE));
                (bounds.clamp(DEFAULT_RATE), Bounds { min: min.unwrap_or(usual_min), ..bounds })
            }
            Some(initial) => {
                let usual_min = if max.is_none() && !probed { initial } else { initial.min(LOWEST_RATE) };
                (initial, Bounds { min: min.unwrap_or(usual_min), max: max.unwrap_or(initial) })
            }
        };
        let mut schedule = Vec::new();
        for (at, entry) in throttle.schedule.into_iter().enumerate() {
            let [min, max] = [entry.min, entry.max].map(|rate| rate.map(|rate| rate.0));
            if min.is_none() && max.is_none() {
                bail!("throttle.schedule[{at}]: give a min or a max");
            }
            ascending(&format!("throttle.schedule[{at}]"), &[("min", min), ("max", max)])?;
            schedule.push((entry.window, bounds.overruled(min, max)));
        }
        Ok(Self { initial, bounds, lowest: min.unwrap_or(bounds.min.min(LOWEST_RATE)), schedule })
    }
}

fn ascending(table: &str, rates: &[(&str, Option<u64>)]) -> Result<()> {
    let given: Vec<_> = rates.iter().filter_map(|&(key, rate)| Some((key, rate?))).collect();
    if let Some((key, _)) = given.iter().find(|(_, rate)| *rate == 0) {
        bail!(
            "{table}.{key}: Kafka does not stop at a rate of 0; pause the run, or set throttle to \"none\" for no limit"
        );
    }
    match given.windows(2).find(|pair| pair[0].1 > pair[1].1) {
        Some(&[(low, a), (high, b)]) => {
            bail!("{table}.{low} ({}) is above {table}.{high} ({})", words::rate(a), words::rate(b))
        }
        _ => Ok(()),
    }
}

fn period(key: &str, given: Option<Span>, default_ms: u64) -> Result<u64> {
    let ms = Some(given.map_or(default_ms, millis)).filter(|ms| *ms >= 1_000);
    ms.ok_or_else(|| Error::new(format!("{key}: it must be at least 1s")))
}

/// Capped far above any use, so that adding it to a time cannot overflow.
fn millis(span: Span) -> u64 {
    span.0.as_millis().min(1 << 52) as u64
}
