//! `kastellan status`: a server's last sample, or one taken now.

mod source;
mod tables;

use kastellan_input::Span;
use kastellan_model::BrokerId;
use kastellan_sampler::{ClusterSummary, ListQuery, Page, ThrottledClients};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::source::Source;
use crate::exit::{Exit, bad_input};
use crate::target::Target;
use crate::{output, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to list [default: a summary, and the brokers]
    view: Option<View>,
    /// One broker's id, for its topics, or one topic's name, for its partitions
    name: Option<String>,
    /// List only those whose name holds this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Sort by a field of the JSON output; with `-` before it, highest first
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    sort: Option<String>,
    /// List only the first so many
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Ask the cluster now, even if a server has a sample
    #[arg(long)]
    live: bool,
    /// Take two live samples this far apart, so that traffic is known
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
    Controllers,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    if args.name.is_some() && !matches!(args.view, Some(View::Brokers | View::Topics)) {
        return Err(bad_input(
            "only `brokers` and `topics` take a name; use --search to narrow the other lists",
        ));
    }
    let source = Source::open(target, args.live, args.rates.map(|span| span.0)).await?;
    let status = Status { source, args: &args, json: target.json };
    let marks = status.source.marks();
    match (args.view, &args.name) {
        (None, _) => status.overview().await?,
        (Some(View::Brokers), Some(id)) => status.broker(id).await?,
        (Some(View::Topics), Some(topic)) => {
            let route = format!("topics/{}/partitions", session::escape(topic));
            let page =
                status.list(&route, async |sampler, query| sampler.partitions(topic, query).await).await?;
            status.print(&page, "partitions", tables::partitions)?;
        }
        (Some(View::Brokers), None) => {
            let page =
                status.list("brokers", async |sampler, query| sampler.brokers(query, marks).await).await?;
            status.print(&page, "brokers", tables::brokers)?;
        }
        (Some(View::Topics), None) => {
            let page = status.list("topics", async |sampler, query| sampler.topics(query).await).await?;
            status.print(&page, "topics", tables::topics)?;
        }
        (Some(View::Groups), _) => {
            let page = status.list("groups", async |sampler, query| sampler.groups(query).await).await?;
            status.print(&page, "consumer groups", tables::groups)?;
        }
        (Some(View::Regions), _) => {
            let page = status.list("regions", async |sampler, query| sampler.regions(query).await).await?;
            status.print(&page, "regions", tables::regions)?;
        }
        (Some(View::Controllers), _) => {
            let page =
                status.list("controllers", async |sampler, query| sampler.controllers(query).await).await?;
            status.print(&page, "controllers", tables::controllers)?;
        }
        (Some(View::Quotas), _) => status.quotas().await?,
    }
    Ok(Exit::Success)
}

struct Status<'a> {
    source: Source,
    args: &'a Args,
    json: bool,
}

impl Status<'_> {
    /// Follows the pages up to `--limit`.
    async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        local: impl AsyncFn(&kastellan_sampler::Sampler, &ListQuery) -> kastellan_sampler::SamplerResult<Page<T>>,
    ) -> anyhow::Result<Page<T>> {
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
            let path = format!("/{route}?{}", source::query_string(&query));
            let page = self.source.get(&path, async |sampler| local(sampler, &query).await).await?;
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
        self.source.note_age(page.sampled_at);
        Ok(())
    }

    async fn overview(&self) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Overview<'a, B> {
            cluster: &'a ClusterSummary,
            brokers: &'a [B],
        }
        let marks = self.source.marks();
        let brokers =
            self.list("brokers", async |sampler, query| sampler.brokers(query, marks).await).await?;
        let cluster = self.source.get("", async |sampler| Ok(sampler.summary())).await?;
        if self.json {
            return output::json(&Overview { cluster: &cluster, brokers: &brokers.items });
        }
        output::line(format_args!("{}\n", tables::summary(&cluster)))?;
        self.print(&brokers, "brokers", tables::brokers)
    }

    async fn broker(&self, id: &str) -> anyhow::Result<()> {
        let id = BrokerId(id.parse().map_err(|_| bad_input(format_args!("{id:?} is not a broker's id")))?);
        let marks = self.source.marks();
        let detail = self
            .source
            .get(&format!("/brokers/{id}"), async |sampler| sampler.broker(id, marks).await)
            .await?;
        if self.json {
            return output::json(&detail);
        }
        output::line(tables::brokers(std::slice::from_ref(&detail.broker)))?;
        if !detail.broker.log_dirs.is_empty() {
            output::line(format_args!("\nLog directories:\n{}", tables::log_dirs(&detail.broker.log_dirs)))?;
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
        Ok(())
    }

    async fn quotas(&self) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Quotas<'a, P> {
            #[serde(flatten)]
            page: &'a P,
            throttled: &'a ThrottledClients,
        }
        let page = self.list("quotas", async |sampler, query| sampler.quotas(query).await).await?;
        let throttled = self.source.get("/throttled", async |sampler| sampler.throttled().await).await?;
        if self.json {
            return output::json(&Quotas { page: &page, throttled: &throttled });
        }
        self.print(&page, "quotas", tables::quotas)?;
        if !throttled.items.is_empty() {
            output::line(format_args!("\nThrottled now:\n{}", tables::clients(&throttled.items)))?;
        }
        Ok(())
    }
}
