//! Reads the brokers' own counters from their Prometheus endpoints, under each common family of names.

mod endpoints;
mod fetch;
mod text;

use std::collections::{BTreeMap, HashMap};

use kastellan_model::{BrokerId, Timestamp};
use percent_encoding::percent_decode_str;

pub(crate) use self::endpoints::urls;
pub(crate) use self::fetch::Scraper;
use self::text::{Line, split_name, unquote};
use crate::{ClientRequest, ClientView};

pub(crate) type Scrapes = BTreeMap<BrokerId, Scrape>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    BytesIn,
    BytesOut,
    ReplicationIn,
    ReplicationOut,
}

/// What one broker's endpoint said.
#[derive(Debug, Default)]
pub(crate) struct Scrape {
    at: Timestamp,
    totals: HashMap<Counter, f64>,
    by_topic: HashMap<Counter, HashMap<String, f64>>,
    clients: BTreeMap<Client, Charged>,
    cpu_secs: Option<f64>,
    /// From 0 to 1, over a moment.
    cpu_load: Option<f64>,
    pub cores: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Client {
    user: Option<String>,
    id: Option<String>,
    request: ClientRequest,
}

#[derive(Debug, Default)]
struct Charged {
    bytes_per_sec: Option<f64>,
    throttle_ms: f64,
}

/// Kafka counts in signed 64 bits, and never below 0.
fn is_figure(value: f64) -> bool {
    (0.0..=i64::MAX as f64).contains(&value)
}

impl Scrape {
    /// Takes what it knows from one line, and ignores any other.
    fn read_line(&mut self, line: &str) {
        let Some((name, rest)) = split_name(line) else { return };
        let name = name.to_ascii_lowercase();
        let figure = || Line::parse(rest).map(|line| line.value).filter(|&value| is_figure(value));
        match &*name {
            // An exporter that runs beside the broker, as Bitnami's does, would give its own time here.
            "process_cpu_seconds_total" => self.cpu_secs = self.cpu_secs.or(figure()),
            "java_lang_operatingsystem_processcputime" => {
                self.cpu_secs = figure().map(|nanos| nanos / 1e9).or(self.cpu_secs)
            }
            "java_lang_operatingsystem_processcpuload" => {
                self.cpu_load = figure().filter(|&load| load <= 1.0)
            }
            "java_lang_operatingsystem_availableprocessors" => {
                self.cores = figure().filter(|&cores| cores > 0.0)
            }
            _ => {}
        }
        let Some(name) = name.strip_prefix("kafka_server_") else { return };
        if let Some(name) = name.strip_prefix("brokertopicmetrics_") {
            self.read_counter(name, rest);
        } else if let Some((kind @ ("quota" | "produce" | "fetch"), attribute)) = name.split_once('_') {
            self.read_client(kind, attribute, rest);
        }
    }

    fn read_counter(&mut self, name: &str, rest: &str) -> Option<()> {
        let name = match name {
            "count" => name,
            name => name.strip_suffix("_total").or(name.strip_suffix("_count"))?,
        };
        let line = Line::parse(rest).filter(|line| is_figure(line.value))?;
        let name = match name {
            // MSK has the exporter's default names, where a label says what is counted.
            "count" => line.label("name")?.to_ascii_lowercase(),
            // Bitnami's rules mark the broker's own counters so.
            name => name.strip_prefix("total_").unwrap_or(name).to_owned(),
        };
        let counter = match name.strip_suffix("persec").unwrap_or(&name) {
            "bytesin" => Counter::BytesIn,
            "bytesout" => Counter::BytesOut,
            "replicationbytesin" => Counter::ReplicationIn,
            "replicationbytesout" => Counter::ReplicationOut,
            _ => return None,
        };
        match line.label("topic") {
            Some(topic) => self.by_topic.entry(counter).or_default().insert(topic.to_owned(), line.value),
            None => self.totals.insert(counter, line.value),
        };
        Some(())
    }

    fn read_client(&mut self, kind: &str, attribute: &str, rest: &str) -> Option<()> {
        let line = Line::parse(rest).filter(|_| matches!(attribute, "byte_rate" | "throttle_time"))?;
        let request = match line.label("resource").unwrap_or(kind).to_ascii_lowercase().as_str() {
            "produce" => ClientRequest::Produce,
            "fetch" => ClientRequest::Fetch,
            _ => return None,
        };
        let label =
            |key| line.label(key).map(|text| unquote(text).map_or_else(|| text.to_owned(), |(text, _)| text));
        let client = Client {
            user: label("user").map(|user| percent_decode_str(&user).decode_utf8_lossy().into_owned()),
            id: label("clientid").or_else(|| label("client_id")),
            request,
        };
        let charged = self.clients.entry(client).or_default();
        // A client that has never been delayed has a throttle time of NaN.
        let value = Some(line.value).filter(|&value| is_figure(value));
        match attribute {
            "byte_rate" => charged.bytes_per_sec = value,
            _ => charged.throttle_ms = value.unwrap_or(0.0),
        }
        Some(())
    }

    pub fn cpu_percent(&self, old: &Self) -> Option<f64> {
        let secs = (self.at - old.at).as_seconds_f64();
        let counted = || {
            Some((self.cpu_secs? - old.cpu_secs?) / secs / self.cores?)
                .filter(|load| load.is_finite() && *load >= 0.0)
        };
        counted().or(self.cpu_load).map(|load| load.min(1.0) * 100.0)
    }

    /// Unknown if the counter fell, as it does when the broker restarts.
    pub fn rate(&self, old: &Self, counter: Counter) -> Option<f64> {
        let added = self.totals.get(&counter)? - old.totals.get(&counter)?;
        let secs = (self.at - old.at).as_seconds_f64();
        (added >= 0.0 && secs > 0.0).then(|| added / secs)
    }
}

/// Sums each topic's rate over pairs of an old and a new scrape. Empty if any broker's own rate is unknown.
pub(crate) fn topic_rates<'a>(pairs: &[(&Scrape, &'a Scrape)], counter: Counter) -> HashMap<&'a str, f64> {
    let mut rates = HashMap::new();
    for &(old, new) in pairs {
        if new.rate(old, counter).is_none() {
            return HashMap::new();
        }
        let secs = (new.at - old.at).as_seconds_f64();
        for (topic, &total) in new.by_topic.get(&counter).into_iter().flatten() {
            // A broker counts a topic from zero each time that it begins to lead it.
            let before = old.by_topic.get(&counter).and_then(|topics| topics.get(topic)).copied();
            let added = total - before.filter(|&before| before <= total).unwrap_or(0.0);
            *rates.entry(topic.as_str()).or_default() += added / secs;
        }
    }
    rates
}

/// Unknown if no broker exports a client, which is also what rules that leave quotas out look like.
pub(crate) fn clients(scrapes: &Scrapes) -> Option<Vec<ClientView>> {
    let mut views: BTreeMap<&Client, ClientView> = BTreeMap::new();
    for (&broker, scrape) in scrapes {
        for (client, charged) in &scrape.clients {
            let view = views.entry(client).or_insert_with(|| client.view());
            if let Some(rate) = charged.bytes_per_sec {
                *view.bytes_per_sec.get_or_insert(0.0) += rate;
            }
            if charged.throttle_ms > 0.0 {
                view.throttle_ms = view.throttle_ms.max(charged.throttle_ms);
                view.brokers.push(broker);
            }
        }
    }
    (!views.is_empty()).then(|| views.into_values().collect())
}

impl Client {
    fn view(&self) -> ClientView {
        let subject = match (&self.user, &self.id) {
            (Some(user), Some(id)) => format!("user {user}, client-id {id}"),
            (Some(user), None) => format!("user {user}"),
            (None, Some(id)) => format!("client-id {id}"),
            (None, None) => "clients with no id".to_owned(),
        };
        ClientView {
            user: self.user.clone(),
            client_id: self.id.clone(),
            subject,
            request: self.request,
            bytes_per_sec: None,
            throttle_ms: 0.0,
            brokers: Vec::new(),
            partial: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrape(at_secs: i64, text: &str) -> Scrape {
        let mut scrape = Scrape { at: Timestamp::from_timestamp(at_secs, 0).unwrap(), ..Scrape::default() };
        text.lines().for_each(|line| scrape.read_line(line.trim()));
        scrape
    }

    #[test]
    fn the_exporters_and_strimzis_names_give_the_same_rates() {
        for name in ["bytesin_total", "bytesinpersec_total", "BytesIn_total"] {
            let name = format!("kafka_server_brokertopicmetrics_{name}");
            let old = scrape(0, &format!("# HELP {name} 7\n{name} 100\n{name}{{topic=\"a\"}} 100"));
            let new =
                scrape(10, &format!("{name} 700\n{name}{{topic=\"a\"}} 600\n{name}{{topic=\"b\"}} 100"));
            assert_eq!(new.rate(&old, Counter::BytesIn), Some(60.0));
            assert_eq!(new.rate(&old, Counter::BytesOut), None);
            assert_eq!(
                topic_rates(&[(&old, &new)], Counter::BytesIn),
                HashMap::from([("a", 50.0), ("b", 10.0)])
            );
        }
    }

    #[test]
    fn msks_and_bitnamis_names_give_the_same_rates_and_their_averages_are_not_taken_for_counters() {
        let msk = r#"kafka_server_BrokerTopicMetrics_Count{name="BytesInPerSec",} N00.0
            kafka_server_BrokerTopicMetrics_Count{name="BytesInPerSec",topic="Orders",} N0.0
            kafka_server_BrokerTopicMetrics_Count{name="ReassignmentBytesInPerSec",} 5.0
            kafka_server_BrokerTopicMetrics_OneMinuteRate{name="BytesInPerSec",} 5.0"#;
        let bitnami = r#"kafka_server_brokertopicmetrics_total_bytesinpersec_count N00.0
            kafka_server_brokertopicmetrics_bytesinpersec_count{topic="Orders",} N0.0
            kafka_server_brokertopicmetrics_total_bytesinpersec_oneminuterate 5.0
            kafka_server_brokertopicmetrics_bytesinpersec 5.0"#;
        for page in [msk, bitnami] {
            let page = |secs, digit| scrape(secs, &page.replace(" N", digit));
            let (old, new) = (page(0, " 1"), page(10, " 7"));
            assert_eq!(new.rate(&old, Counter::BytesIn), Some(60.0));
            assert_eq!(topic_rates(&[(&old, &new)], Counter::BytesIn), HashMap::from([("Orders", 6.0)]));
        }
    }

    #[test]
    fn the_brokers_own_processor_time_outranks_the_exporters() {
        let lines = ["java_lang_operatingsystem_processcputime 5.0E9", "process_cpu_seconds_total 1"];
        for page in [lines.join("\n"), [lines[1], lines[0]].join("\n")] {
            assert_eq!(scrape(0, &page).cpu_secs, Some(5.0));
        }
    }

    #[test]
    fn processor_time_needs_the_number_of_cores_and_else_the_gauge_is_taken() {
        let (old, used) = (scrape(0, "process_cpu_seconds_total 100"), "process_cpu_seconds_total 110\n");
        let percent = |more: &str| scrape(10, &format!("{used}{more}")).cpu_percent(&old);
        assert_eq!(percent(""), None);
        assert_eq!(percent("java_lang_OperatingSystem_AvailableProcessors 4.0"), Some(25.0));
        assert_eq!(percent("java_lang_operatingsystem_processcpuload 0.5"), Some(50.0));
        assert_eq!(percent("java_lang_operatingsystem_processcpuload -1"), None);
    }

    #[test]
    fn a_restarted_broker_has_no_rate() {
        let name = "kafka_server_brokertopicmetrics_bytesin_total";
        let old = scrape(0, &format!("{name} 900"));
        let new = scrape(10, &format!("{name} 5\n{name}{{topic=\"a\"}} 5"));
        assert_eq!(new.rate(&old, Counter::BytesIn), None);
        assert!(topic_rates(&[(&old, &new)], Counter::BytesIn).is_empty());
    }

    #[test]
    fn a_client_is_summed_over_brokers_whichever_names_they_use() {
        let exporter = r#"kafka_server_quota_byte_rate{resource="Produce",user="CN%3Dshop",clientId="\"a:b\""} 10
            kafka_server_quota_throttle_time{resource="Produce",user="CN%3Dshop",clientId="\"a:b\""} NaN"#;
        let strimzi = r#"kafka_server_produce_byte_rate{user="CN%3Dshop",client_id="a:b"} 20
            kafka_server_produce_throttle_time{user="CN%3Dshop",client_id="a:b"} 350"#;
        let scrapes = Scrapes::from([(BrokerId(1), scrape(0, exporter)), (BrokerId(2), scrape(0, strimzi))]);
        let [client] = &clients(&scrapes).unwrap()[..] else { panic!("one client") };
        assert_eq!(client.subject, "user CN=shop, client-id a:b");
        assert_eq!((client.bytes_per_sec, client.throttle_ms), (Some(30.0), 350.0));
        assert_eq!(client.brokers, [BrokerId(2)]);
    }

    #[test]
    fn a_fuzzed_scrape_gives_no_impossible_figure() {
        let samples = [
            r#"kafka_server_brokertopicmetrics_bytesin_total 100
            kafka_server_brokertopicmetrics_bytesin_total{topic="a",} 1.5E3 17"#,
            r#"kafka_server_quota_byte_rate{resource="Produce",user="CN%3Dshop",clientId="\"a:b\""} 10"#,
            r#"kafka_server_fetch_throttle_time{client_id="a"} 350"#,
        ];
        let old = scrape(0, "kafka_server_brokertopicmetrics_bytesin_total 0");
        kastellan_fuzz::text(&samples, |text| {
            let new = scrape(10, text);
            let mut figures = Vec::from_iter(topic_rates(&[(&old, &new)], Counter::BytesIn).into_values());
            for client in clients(&Scrapes::from([(BrokerId(1), new)])).unwrap_or_default() {
                figures.extend(client.bytes_per_sec.into_iter().chain([client.throttle_ms]));
            }
            assert!(figures.iter().all(|it| it.is_finite() && *it >= 0.0), "it gives {figures:?}");
        });
    }
}
