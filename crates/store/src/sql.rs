//! Engine-independent types for statements, parameter values and result rows.

use std::borrow::Cow;

use annal_shared::{EntryId, Time};
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type};
use uuid::Uuid;

use crate::{Result, StoreError};

/// A statement parameter. `None` is SQL `NULL`, which is typed because PostgreSQL requires each parameter's
/// type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SqlValue<'a> {
    Int(Option<i32>),
    BigInt(Option<i64>),
    Id(Option<Uuid>),
    Bytes(Option<Cow<'a, [u8]>>),
    Text(Option<&'a str>),
}

/// Implements `From<T>` and `From<Option<T>>` for [`SqlValue`], by wrapping the result of `$convert` in
/// `$variant`.
macro_rules! impl_sql_value_conversions {
    ($($source:ty => $variant:ident by $convert:expr;)+) => {$(
        impl<'a> From<$source> for SqlValue<'a> {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$source>> for SqlValue<'a> {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

impl_sql_value_conversions! {
    i32 => Int by std::convert::identity;
    i64 => BigInt by std::convert::identity;
    Time => BigInt by Time::millis;
    EntryId => Id by |id| Uuid::from_u128(id.as_u128());
    &'a [u8] => Bytes by Cow::Borrowed;
    Vec<u8> => Bytes by Cow::Owned;
    &'a str => Text by std::convert::identity;
}

/// A statement and its parameters. User input must be bound as a parameter, never written into `statement_text`.
#[derive(Debug, Default)]
pub struct Sql<'a> {
    pub(crate) statement_text: String,
    pub(crate) values: Vec<SqlValue<'a>>,
}

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        Self { statement_text: text.into(), values: Vec::new() }
    }

    /// Binds `value` to the next placeholder (`$1`, `$2`, …).
    #[must_use]
    pub fn bind(mut self, value: impl Into<SqlValue<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Binds `value` and returns its placeholder, such as `$3`, for statements whose text is built
    /// dynamically.
    pub(crate) fn add_parameter(&mut self, value: impl Into<SqlValue<'a>>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }
}

impl<T: Into<String>> From<T> for Sql<'_> {
    fn from(statement_text: T) -> Self {
        Self::new(statement_text)
    }
}

/// A result row from either engine.
#[non_exhaustive]
pub enum Row {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Row {
    pub fn get<'r, T>(&'r self, column_index: usize) -> Result<T>
    where
        T: Decode<'r, Postgres> + Type<Postgres> + Decode<'r, Sqlite> + Type<Sqlite>,
    {
        Ok(match self {
            Self::Postgres(row) => row.try_get(column_index)?,
            Self::Sqlite(row) => row.try_get(column_index)?,
        })
    }

    pub fn get_optional_id(&self, column_index: usize) -> Result<Option<EntryId>> {
        Ok(self.get::<Option<Uuid>>(column_index)?.map(|uuid| EntryId::from_u128(uuid.as_u128())))
    }

    pub fn get_id(&self, column_index: usize) -> Result<EntryId> {
        self.get_optional_id(column_index)?
            .ok_or_else(|| StoreError::Corrupt(format!("the ID in result column {column_index}")))
    }

    pub fn get_time(&self, column_index: usize) -> Result<Time> {
        self.get(column_index).map(Time::from_millis)
    }

    /// Reads user-supplied text, which is stored as bytes because PostgreSQL's `text` cannot contain NUL.
    pub fn get_user_text(&self, column_index: usize) -> Result<Option<String>> {
        Ok(self.get::<Option<&[u8]>>(column_index)?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    }

    /// Parses a text column, such as the name of an enum variant.
    pub fn parse_column<T: std::str::FromStr>(&self, column_index: usize) -> Result<T> {
        let column_text: &str = self.get(column_index)?;
        column_text.parse().map_err(|_| StoreError::Corrupt(format!("the value `{column_text}`")))
    }
}
