//! `kastellan status`: a server's last sample, or one taken now.

pub(super) mod fleet;
mod standing;
mod tables;

use std::time::Duration;

use kastellan_http::Cluster;
use kastellan_input::Span;
use kastellan_model::BrokerId;
use kastellan_sampler::{BrokerDetail, ClientView, ClusterSummary, ListQuery, Page, ThrottledClients};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use self::standing::Standing;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::session::{self, Reading, Session};
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to list [default: a summary and the brokers; with several clusters, one line for each]
    view: Option<View>,
    /// After `brokers`, a broker's id, to see its disks and topics. After `topics`, a topic's name, to see its partitions
    name: Option<String>,
    /// List only the rows whose name contains this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Sort by a field of the --json output. With - before it, as in -size_bytes, the highest comes first
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    sort: Option<String>,
    /// List at most this many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Read the cluster now, instead of showing the server's last sample
    #[arg(long)]
    live: bool,
    /// Measure the traffic, by reading the cluster twice this far apart (5s if no duration is given)
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "5s")]
    rates: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum View {
    Brokers,
    Topics,
    Groups,
    Regions,
    Quotas,
    Clients,
    Controllers,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    if args.name.is_some() && !matches!(args.view, Some(View::Brokers | View::Topics)) {
        return Err(bad_input(
            "only `brokers` and `topics` take a name; use --search to narrow the other lists",
        ));
    }
    if args.rates.is_some_and(|span| span.0 < Duration::from_secs(1)) {
        return Err(bad_input("--rates needs a second or more"));
    }
    let asks_now = args.live || args.rates.is_some();
    if args.view.is_none()
        && args.rates.is_none()
        && let Some(clusters) = fleet::read(target, asks_now).await?
    {
        return fleet::print(target, clusters).map(|()| Exit::Success);
    }
    let session =
        Session::reading(target, if asks_now { Reading::NewSample } else { Reading::LastSample }).await?;
    let status = Status { cluster: session.cluster_path().await?, session, args: &args, json: target.json };
    if asks_now || status.session.is_transient() {
        status.sample().await?;
    }
    if let Some(Span(apart)) = args.rates {
        tokio::time::sleep(apart).await;
        status.sample().await?;
    }
    match (args.view, &args.name) {
        (None, _) => status.overview(target).await?,
        (Some(View::Brokers), Some(id)) => status.broker(id).await?,
        (Some(View::Topics), Some(topic)) => {
            let route = format!("topics/{}/partitions", session::escape(topic));
            status.show(&route, "partitions", tables::partitions).await?;
        }
        (Some(View::Brokers), None) => status.show("brokers", "brokers", tables::brokers).await?,
        (Some(View::Topics), None) => status.show("topics", "topics", tables::topics).await?,
        (Some(View::Groups), _) => status.show("groups", "consumer groups", tables::groups).await?,
        (Some(View::Regions), _) => status.show("regions", "regions", tables::regions).await?,
        (Some(View::Controllers), _) => {
            status.show("controllers", "controllers", tables::controllers).await?
        }
        (Some(View::Clients), _) => status.show("clients", "clients", tables::clients).await?,
        (Some(View::Quotas), _) => status.quotas().await?,
    }
    Ok(Exit::Success)
}

struct Status<'a> {
    session: Session,
    /// The start of its routes.
    cluster: String,
    args: &'a Args,
    json: bool,
}

impl Status<'_> {
    async fn sample(&self) -> anyhow::Result<()> {
        self.session.post::<IgnoredAny>(&format!("{}/sample", self.cluster), &json!({})).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> anyhow::Result<T> {
        self.session.get(&format!("{}/{route}", self.cluster)).await
    }

    async fn show<T: Serialize + DeserializeOwned>(
        &self,
        route: &str,
        what: &str,
        table: fn(&[T]) -> output::Table,
    ) -> anyhow::Result<()> {
        self.print(&self.list(route).await?, what, table)
    }

    /// Follows the pages up to `--limit`.
    async fn list<T: DeserializeOwned>(&self, route: &str) -> anyhow::Result<Page<T>> {
        let Args { search, sort, limit, .. } = self.args;
        let limit = limit.map_or(usize::MAX, |limit| limit as usize);
        let mut all = Page { items: Vec::new(), next: None, total: 0, sampled_at: None };
        loop {
            let wanted = (limit - all.items.len()).min(kastellan_sampler::MAX_LIMIT);
            let query = ListQuery {
                search: search.clone(),
                sort: sort.clone(),
                cursor: all.next,
                limit: Some(wanted),
            };
            let page: Page<T> = self.get(&format!("{route}?{}", query_string(&query))).await?;
            let is_last = page.next.is_none() || page.items.is_empty();
            all.items.extend(page.items);
            all = Page { items: all.items, ..page };
            if is_last || all.items.len() >= limit {
                return Ok(all);
            }
        }
    }

    fn print<T: Serialize>(
        &self,
        page: &Page<T>,
        what: &str,
        table: fn(&[T]) -> output::Table,
    ) -> anyhow::Result<()> {
        if self.json {
            output::json(page)?;
        } else if page.items.is_empty() {
            output::line(format_args!(
                "No {what}{}.",
                if self.args.search.is_some() { " match" } else { "" }
            ))?;
        } else {
            output::line(table(&page.items))?;
            if page.items.len() < page.total {
                output::note(format_args!(
                    "These are the first {} of {} {what}.",
                    page.items.len(),
                    page.total
                ));
            }
        }
        self.tell_age(page);
        Ok(())
    }

    fn tell_age<T>(&self, page: &Page<T>) {
        if let Some(at) = page.sampled_at.filter(|_| self.session.is_served()) {
            output::note(format_args!("Sampled by the server {}.", output::ago(at)));
        }
    }

    async fn overview(&self, target: &Target) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Overview<'a, B> {
            cluster: &'a ClusterSummary,
            #[serde(flatten)]
            standing: &'a Standing,
            brokers: &'a [B],
            /// Null unless the brokers' metrics tell.
            busiest_clients: Option<&'a [ClientView]>,
        }
        let brokers = self.list("brokers").await?;
        let cluster: Cluster = self.session.get(&self.cluster).await?;
        let (standing, cluster) = (Standing::read(target, &self.session, &cluster).await?, cluster.summary);
        let mut clients = self.get::<Page<ClientView>>("clients?limit=5").await.ok().map(|page| page.items);
        clients.iter_mut().for_each(|all| all.retain(|it| it.bytes_per_sec.is_some_and(|rate| rate > 0.0)));
        if self.json {
            let busiest_clients = clients.as_deref();
            return output::json(&Overview {
                cluster: &cluster,
                standing: &standing,
                brokers: &brokers.items,
                busiest_clients,
            });
        }
        let lead = standing.lead(&cluster, &brokers.items);
        output::line(format_args!("{lead}\n\n{}\n", tables::summary(&cluster)))?;
        self.print(&brokers, "brokers", tables::brokers)?;
        match clients.filter(|clients| !clients.is_empty()) {
            Some(clients) => output::line(format_args!("\nBusiest clients:\n{}", tables::clients(&clients))),
            None => Ok(()),
        }
    }

    async fn broker(&self, id: &str) -> anyhow::Result<()> {
        let id = BrokerId(id.parse().map_err(|_| bad_input(format_args!("{id:?} is not a broker's id")))?);
        // Read first, so that the age shown is never less than the true one.
        let sample: Option<Page<IgnoredAny>> = match self.session.is_served() && !self.json {
            true => Some(self.get("brokers?limit=1").await?),
            false => None,
        };
        let detail: BrokerDetail = self.get(&format!("brokers/{id}")).await?;
        if self.json {
            return output::json(&detail);
        }
        output::line(tables::brokers(std::slice::from_ref(&detail.broker)))?;
        if !detail.broker.log_dirs.is_empty() {
            output::line(format_args!("\nLog directories:\n{}", tables::log_dirs(&detail.broker)))?;
        }
        if !detail.topics.is_empty() {
            let (shown, all) = (detail.topics.len(), output::count(detail.topics_total, "topic"));
            let heading =
                if shown < detail.topics_total { format!("The busiest {shown} of {all}") } else { all };
            output::line(format_args!("\n{heading}:\n{}", tables::shares(&detail.topics)))?;
        }
        if !detail.out_of_sync.is_empty() {
            output::line(format_args!("\nOut of sync:\n{}", tables::partitions(&detail.out_of_sync)))?;
        }
        sample.inspect(|page| self.tell_age(page));
        Ok(())
    }

    async fn quotas(&self) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Quotas<'a, P> {
            #[serde(flatten)]
            page: &'a P,
            throttled: &'a ThrottledClients,
        }
        let (page, throttled) = (self.list("quotas").await?, self.get("throttled").await?);
        if self.json {
            return output::json(&Quotas { page: &page, throttled: &throttled });
        }
        self.print(&page, "quotas", tables::quotas)?;
        if let Some(text) = tables::throttled(&throttled) {
            output::line(format_args!("\n{text}"))?;
        }
        Ok(())
    }
}

fn query_string(query: &ListQuery) -> String {
    let limit = query.limit.map(|limit| limit.to_string());
    let fields =
        [("search", &query.search), ("sort", &query.sort), ("cursor", &query.cursor), ("limit", &limit)];
    let given =
        fields.iter().filter_map(|(key, value)| Some(format!("{key}={}", session::escape(value.as_ref()?))));
    given.collect::<Vec<_>>().join("&")
}
