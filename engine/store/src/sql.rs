//! A statement with its values, and a connection to either kind of database that can run it.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use kastellan_records::StoreResult;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{AssertSqlSafe, FromRow, PgConnection, Postgres, Sqlite, SqliteConnection};

use crate::error::failed;

/// How many rows one statement may hold. There are few sizes, so that each is prepared once.
const BATCH_SIZES: [usize; 5] = [256, 64, 16, 4, 1];

#[derive(Clone)]
pub(crate) enum Value {
    Int(Option<i64>),
    Flag(bool),
    Text(Option<String>),
    Bytes(Arc<[u8]>),
}

macro_rules! values_from {
    ($($from:ty => $to:expr;)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $to(value)
            }
        }
    )*};
}

values_from! {
    Option<i64> => Value::Int;
    i64 => |it| Value::Int(Some(it));
    u64 => |it| Value::from(i64::try_from(it).unwrap_or(i64::MAX));
    u32 => |it| Value::from(i64::from(it));
    bool => Value::Flag;
    Option<String> => Value::Text;
    String => |it| Value::Text(Some(it));
    &str => |it| Value::from(String::from(it));
    &String => |it| Value::from(String::clone(it));
    Arc<[u8]> => Value::Bytes;
}

/// A list of [`Value`]s.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Value::from($value)),*] };
}

/// A statement, and the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => { $crate::sql::Sql::new($text, $crate::sql::values![$($value),*]) };
}

pub(crate) use {sql, values};

/// Its text is only ever made of this crate's own words.
pub(crate) struct Sql {
    text: Cow<'static, str>,
    values: Vec<Value>,
}

impl Sql {
    pub fn new(text: impl Into<Cow<'static, str>>, values: Vec<Value>) -> Self {
        Self { text: text.into(), values }
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.to_mut().push_str(text);
        self
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        let _ = write!(self.text.to_mut(), "${}", self.values.len());
        self
    }

    /// In parentheses. Nothing is in an empty one.
    pub fn bind_list(&mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> &mut Self {
        let mut before = "(";
        for value in values {
            self.push(std::mem::replace(&mut before, ", ")).bind(value);
        }
        self.push(if before == "(" { "(SELECT '' WHERE false)" } else { ")" })
    }

    /// The statements that take all of `rows` as `VALUES`, between `head` and `tail`.
    pub fn batches(head: &str, rows: Vec<Vec<Value>>, tail: &str) -> Vec<Self> {
        let (mut rows, mut statements) = (rows.into_iter(), Vec::new());
        while let Some(size) = BATCH_SIZES.into_iter().find(|&size| size <= rows.len()) {
            let mut statement = sql!(head.to_owned());
            for (at, row) in rows.by_ref().take(size).enumerate() {
                statement.push(if at == 0 { " VALUES " } else { ", " }).bind_list(row);
            }
            statement.push(" ").push(tail);
            statements.push(statement);
        }
        statements
    }

    fn for_sqlite(&self) -> Query<'_, Sqlite, SqliteArguments> {
        self.values.iter().fold(sqlx::query(AssertSqlSafe(&*self.text)), |query, value| match value {
            Value::Int(number) => query.bind(number),
            Value::Flag(flag) => query.bind(flag),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(&**bytes),
        })
    }

    fn for_postgres(&self) -> Query<'_, Postgres, PgArguments> {
        self.values.iter().fold(sqlx::query(AssertSqlSafe(&*self.text)), |query, value| match value {
            Value::Int(number) => query.bind(number),
            Value::Flag(flag) => query.bind(flag),
            Value::Text(text) => query.bind(text.as_deref().map(escape)),
            Value::Bytes(bytes) => query.bind(&**bytes),
        })
    }
}

/// PostgreSQL's text cannot hold a zero byte, and a client's name can. This keeps the order of texts, and leaves JSON
/// as it is.
fn escape(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte < 2) {
        true => text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01").into(),
        false => text.into(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// A text that was read, as it was before it was stored.
    pub fn unescape(self, text: String) -> String {
        match self == Self::Postgres && text.contains('\x01') {
            true => text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01"),
            false => text,
        }
    }

    /// SQLite has no statistics here, and must be told.
    pub fn indexed_by(self, index: &str) -> String {
        if self == Self::Sqlite { format!("INDEXED BY {index}") } else { String::new() }
    }

    /// A table whose `value`s are the items of a column that holds a JSON array.
    pub fn items_of(self, column: &str) -> String {
        match self {
            Self::Sqlite => format!("json_each({column})"),
            Self::Postgres => format!("json_array_elements_text({column}::json)"),
        }
    }
}

pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

pub(crate) enum Connection<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
}

impl Connection<'_> {
    pub fn dialect(&self) -> Dialect {
        if matches!(self, Self::Sqlite(_)) { Dialect::Sqlite } else { Dialect::Postgres }
    }

    /// Gives the number of rows changed.
    pub async fn execute(&mut self, sql: &Sql) -> StoreResult<u64> {
        match self {
            Self::Sqlite(db) => sql.for_sqlite().execute(&mut **db).await.map(|it| it.rows_affected()),
            Self::Postgres(db) => sql.for_postgres().execute(&mut **db).await.map(|it| it.rows_affected()),
        }
        .map_err(failed)
    }

    pub async fn execute_all(&mut self, statements: &[Sql]) -> StoreResult<u64> {
        let mut changed = 0;
        for sql in statements {
            changed += self.execute(sql).await?;
        }
        Ok(changed)
    }

    pub async fn rows<T: Row>(&mut self, sql: &Sql) -> StoreResult<Vec<T>> {
        match self {
            Self::Sqlite(db) => sql.for_sqlite().try_map(|row| T::from_row(&row)).fetch_all(&mut **db).await,
            Self::Postgres(db) => {
                sql.for_postgres().try_map(|row| T::from_row(&row)).fetch_all(&mut **db).await
            }
        }
        .map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_comes_back_from_postgres_as_it_was_and_in_order() {
        let mut texts = vec![String::new()];
        for at in 0..85 {
            texts.extend(['\0', '\x01', '\x02', 'a'].map(|last| format!("{}{last}", texts[at])));
        }
        texts.sort();
        let stored: Vec<String> = texts.iter().map(|text| escape(text).into_owned()).collect();
        assert!(stored.is_sorted() && !stored.concat().contains('\0'));
        assert_eq!(stored.into_iter().map(|it| Dialect::Postgres.unescape(it)).collect::<Vec<_>>(), texts);
    }
}
