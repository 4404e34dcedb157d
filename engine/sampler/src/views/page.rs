//! Searches, sorts and pages a list.

use std::cmp::Ordering;

use kastellan_model::{BrokerId, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Figure, SamplerError, SamplerResult};

const DEFAULT_LIMIT: usize = 100;
pub const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Keeps the items whose name holds this text, in any case, and the groups that read such a topic. An exact name
    /// comes first.
    pub search: Option<String>,
    /// A field of the items, with `-` before it for the highest first. Unknown values come last.
    pub sort: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// 100 by default, and at most 10,000.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
    /// How many items match, on all pages.
    pub total: usize,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub sampled_at: Option<Timestamp>,
}

/// A value to sort by.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Key<'a> {
    Number(f64),
    Text(&'a str),
}

pub(super) trait Sortable {
    fn key(&self) -> Option<Key<'_>>;
}

macro_rules! sortable_numbers {
    ($($number:ty),*) => {$(
        impl Sortable for $number {
            fn key(&self) -> Option<Key<'_>> {
                Some(*self as f64).filter(|number| !number.is_nan()).map(Key::Number)
            }
        }
    )*};
}
sortable_numbers!(i32, u32, i64, u64, usize, f64);

impl Sortable for Key<'_> {
    fn key(&self) -> Option<Key<'_>> {
        Some(*self)
    }
}

impl Sortable for bool {
    fn key(&self) -> Option<Key<'_>> {
        Some(Key::Number(f64::from(*self)))
    }
}

impl Sortable for String {
    fn key(&self) -> Option<Key<'_>> {
        Some(Key::Text(self))
    }
}

impl Sortable for BrokerId {
    fn key(&self) -> Option<Key<'_>> {
        self.0.key()
    }
}

impl Sortable for Figure {
    fn key(&self) -> Option<Key<'_>> {
        self.value.key()
    }
}

impl Sortable for Timestamp {
    fn key(&self) -> Option<Key<'_>> {
        Some(Key::Number(self.timestamp_millis() as f64))
    }
}

impl<T: Sortable> Sortable for Option<T> {
    fn key(&self) -> Option<Key<'_>> {
        self.as_ref()?.key()
    }
}

pub(super) type Column<R> = (&'static str, fn(&R) -> Option<Key<'_>>);

pub(super) trait Row: Clone + 'static {
    /// The fields that it can be sorted by.
    const COLUMNS: &[Column<Self>];

    /// `search` is in lower case.
    fn matches(&self, search: &str) -> bool {
        self.names().iter().any(|name| holds(name, search))
    }

    /// What it is found by, with its own name first.
    fn names(&self) -> Vec<Option<Key<'_>>> {
        Vec::new()
    }
}

/// Names the fields that a row is searched in and sorted by. `also` gives more texts to search in, and `sort_by`
/// gives the fields that are sorted by something other than their value.
macro_rules! row {
    (
        $row:ty, search($($text:ident),*), $(also($more:expr),)? sort($($field:ident),*)
        $(, sort_by($($name:ident: $key:expr),*))?
    ) => {
        impl $crate::views::page::Row for $row {
            const COLUMNS: &[$crate::views::page::Column<Self>] = &[
                $((stringify!($field), |row| $crate::views::page::Sortable::key(&row.$field)),)*
                $($((stringify!($name), $key),)*)?
            ];

            fn names(&self) -> Vec<Option<$crate::views::page::Key<'_>>> {
                let own = [$($crate::views::page::Sortable::key(&self.$text)),*].into_iter();
                own$(.chain($more(self).map(|text| Some($crate::views::page::Key::Text(text)))))?.collect()
            }
        }
    };
}
pub(super) use row;

/// Lower is closer: a row's own name beats its other names, and then the same case beats another.
fn distance(row: &impl Row, typed: &str, lower: &str) -> u8 {
    let of_name = |(at, name): (usize, Option<Key<'_>>)| {
        let other_case = match name? {
            Key::Text(text) => (text.to_lowercase() == lower).then_some(text != typed)?,
            Key::Number(number) => (typed.parse() == Ok(number)).then_some(false)?,
        };
        Some(2 * u8::from(at > 0) + u8::from(other_case))
    };
    row.names().into_iter().enumerate().filter_map(of_name).min().unwrap_or(u8::MAX)
}

pub(super) fn holds(field: &impl Sortable, search: &str) -> bool {
    match field.key() {
        Some(Key::Text(text)) => text.to_lowercase().contains(search),
        Some(Key::Number(number)) => search.parse() == Ok(number),
        None => false,
    }
}

impl ListQuery {
    /// Rows that tie keep the order in which they come.
    pub(super) fn page<'a, R: Row>(
        &self,
        rows: impl IntoIterator<Item = &'a R>,
        sampled_at: Option<Timestamp>,
    ) -> SamplerResult<Page<R>> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(SamplerError::Invalid(format!("limit must be from 1 to {MAX_LIMIT}, not {limit}")));
        }
        let skip: usize = given(&self.cursor).map_or(Ok(0), str::parse).map_err(|_| {
            SamplerError::Invalid(
                "cursor must be the `next` of an earlier page; leave it out to start again".into(),
            )
        })?;
        let search = given(&self.search).map(str::to_lowercase);
        let mut rows: Vec<&R> =
            rows.into_iter().filter(|row| search.as_ref().is_none_or(|search| row.matches(search))).collect();
        if let Some(sort) = given(&self.sort) {
            sort_rows(&mut rows, sort)?;
        }
        if let Some((typed, lower)) = given(&self.search).zip(search.as_deref()) {
            rows.sort_by_cached_key(|&row| distance(row, typed, lower));
        }
        let end = skip.saturating_add(limit);
        Ok(Page {
            items: rows.iter().skip(skip).take(limit).map(|&row| row.clone()).collect(),
            next: (end < rows.len()).then(|| end.to_string()),
            total: rows.len(),
            sampled_at,
        })
    }
}

/// A form sends an empty field for one that was left out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn sort_rows<R: Row>(rows: &mut [&R], sort: &str) -> SamplerResult<()> {
    let (field, descending) = sort.strip_prefix('-').map_or((sort, false), |field| (field, true));
    let Some((_, key)) = R::COLUMNS.iter().find(|(name, _)| *name == field) else {
        let names: Vec<&str> = R::COLUMNS.iter().map(|&(name, _)| name).collect();
        return Err(SamplerError::Invalid(format!(
            "cannot sort by {field:?}; use one of {}",
            names.join(", ")
        )));
    };
    rows.sort_by(|a, b| match (key(a), key(b)) {
        (Some(a), Some(b)) => {
            let order = a.partial_cmp(&b).unwrap_or(Ordering::Equal);
            if descending { order.reverse() } else { order }
        }
        (a, b) => a.is_none().cmp(&b.is_none()),
    });
    Ok(())
}
