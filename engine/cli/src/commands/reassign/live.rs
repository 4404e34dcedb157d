//! The cluster as it is now. Reading it needs no data folder.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_http::{Placement, Throttles};
use kastellan_model::PartitionId;

use crate::session::{Reading, Session, escape};
use crate::target::Target;

/// Leaves room under the 8 KiB that proxies allow a URL.
const MAX_NAMES_BYTES: usize = 6_000;

/// In the order in which Kafka's tools print partitions.
pub type Placements = BTreeMap<PartitionId, Placement>;

pub type Topics<'a> = BTreeSet<&'a str>;

pub struct Live {
    session: Session,
    /// The start of its routes.
    cluster: String,
}

impl Live {
    pub async fn open(target: &Target) -> anyhow::Result<Self> {
        let session = Session::reading(target, Reading::Placement).await?;
        Ok(Self { cluster: session.cluster_path().await?, session })
    }

    async fn placements(&self, query: &str) -> anyhow::Result<Placements> {
        let items: Vec<Placement> =
            self.session.list(&format!("{}/placements?{query}", self.cluster)).await?;
        Ok(items.into_iter().map(|placement| (placement.id.clone(), placement)).collect())
    }

    pub async fn of_topics(&self, topics: &Topics<'_>, log_dirs: bool) -> anyhow::Result<Placements> {
        let mut all = Placements::new();
        for names in name_lists(topics) {
            all.extend(self.placements(&format!("topics={names}&log_dirs={log_dirs}")).await?);
        }
        Ok(all)
    }

    /// By any tool.
    pub async fn moving(&self) -> anyhow::Result<Placements> {
        self.placements("only=moving").await
    }

    pub async fn not_preferred(&self) -> anyhow::Result<Placements> {
        self.placements("only=not-preferred").await
    }

    /// Those of the brokers, and of these topics. A broker's may be listed more than once.
    pub async fn throttles(&self, topics: &Topics<'_>) -> anyhow::Result<Throttles> {
        let mut all = Throttles::default();
        for names in name_lists(topics) {
            let part: Throttles =
                self.session.get(&format!("{}/throttles?topics={names}", self.cluster)).await?;
            all.items.extend(part.items);
            all = Throttles { items: all.items, ..part };
            if all.moving {
                break;
            }
        }
        Ok(all)
    }
}

pub fn topics_of<'a>(ids: impl IntoIterator<Item = &'a PartitionId>) -> Topics<'a> {
    ids.into_iter().map(|id| &*id.topic).collect()
}

/// Each is short enough for a URL.
fn name_lists(topics: &Topics<'_>) -> Vec<String> {
    let mut lists: Vec<String> = Vec::new();
    for name in topics.iter().map(|name| escape(name)) {
        match lists.last_mut().filter(|list| list.len() + name.len() < MAX_NAMES_BYTES) {
            Some(list) => list.extend([",", &name]),
            None => lists.push(name),
        }
    }
    lists
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_topics_are_each_named_once_in_lists_that_fit_a_url() {
        let names: Vec<String> = (0..1_000).map(|at| format!("orders-by-region-{at:04}")).collect();
        let lists = name_lists(&names.iter().map(String::as_str).collect());
        assert!(lists.len() == 4 && lists.iter().all(|list| list.len() <= MAX_NAMES_BYTES));
        assert_eq!(lists.join(","), names.join(","));
    }
}
