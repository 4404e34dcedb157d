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
    /// Keeps the items whose name holds this text, in any case.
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
    fn matches(&self, search: &str) -> bool;
}

/// Names the fields that a row is searched in and sorted by.
macro_rules! row {
    ($row:ty, search($($text:ident),*), sort($($field:ident),*)) => {
        impl $crate::views::page::Row for $row {
            const COLUMNS: &[$crate::views::page::Column<Self>] =
                &[$((stringify!($field), |row| $crate::views::page::Sortable::key(&row.$field))),*];

            fn matches(&self, search: &str) -> bool {
                $($crate::views::page::holds(&self.$text, search))||*
            }
        }
    };
}
pub(super) use row;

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
