//! Decodes result rows into structs. Fields are matched to columns by declaration order, so decoding needs no
//! lookup by name.

use std::marker::PhantomData;
use std::str::FromStr;

use annal_shared::proof::Blinding;
use annal_shared::{EntryId, Time};

use crate::{Result, Row, StoreError};

/// A value that is decoded from consecutive columns of a row. Implement it with
/// [`define_row!`](crate::define_row).
pub trait FromColumns<'r>: Sized {
    /// The number of consecutive columns that `from_columns` reads.
    const COLUMN_COUNT: usize = 1;

    fn from_columns(row: &'r Row, first_column: usize) -> Result<Self>;
}

impl Row {
    /// Decodes the leading columns as `T`, and ignores any others.
    pub fn decode<'r, T: FromColumns<'r>>(&'r self) -> Result<T> {
        T::from_columns(self, 0)
    }
}

/// Declares a struct whose fields are the columns of a select list, in the same order. A field may be another
/// such struct, which consumes as many columns as it declares. A struct that borrows from the row must name
/// its lifetime `'r`.
#[macro_export]
macro_rules! define_row {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$field_attribute:meta])* $field:ident: $field_type:ty,)+
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name $(<$lifetime>)? {
            $($(#[$field_attribute])* pub $field: $field_type,)+
        }

        impl<'r> $crate::FromColumns<'r> for $name $(<$lifetime>)? {
            const COLUMN_COUNT: usize = 0 $(+ <$field_type as $crate::FromColumns<'r>>::COLUMN_COUNT)+;

            fn from_columns(row: &'r $crate::Row, mut first_column: usize) -> $crate::Result<Self> {
                Ok(Self { $($field: $crate::decode_next_field(row, &mut first_column)?,)+ })
            }
        }
    };
}

/// Decodes a `T` at `column_index`, and advances `column_index` past its columns.
#[doc(hidden)]
pub fn decode_next_field<'r, T: FromColumns<'r>>(row: &'r Row, column_index: &mut usize) -> Result<T> {
    let value = T::from_columns(row, *column_index)?;
    *column_index += T::COLUMN_COUNT;
    Ok(value)
}

/// Columns that are decoded only on request: they are `NULL` in some kinds of row, or are usually not needed.
pub struct DeferredColumns<'r, T> {
    row: &'r Row,
    first_column: usize,
    value_type: PhantomData<fn() -> T>,
}

impl<'r, T: FromColumns<'r>> DeferredColumns<'r, T> {
    pub fn decode(&self) -> Result<T> {
        T::from_columns(self.row, self.first_column)
    }
}

impl<'r, T: FromColumns<'r>> FromColumns<'r> for DeferredColumns<'r, T> {
    const COLUMN_COUNT: usize = T::COLUMN_COUNT;

    fn from_columns(row: &'r Row, first_column: usize) -> Result<Self> {
        Ok(Self { row, first_column, value_type: PhantomData })
    }
}

/// A nullable column of user-supplied text, which is stored as bytes.
pub struct UserText(pub Option<String>);

impl UserText {
    /// Converts `NULL` to the empty string.
    pub fn into_string(self) -> String {
        self.0.unwrap_or_default()
    }
}

impl FromColumns<'_> for UserText {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        row.get_user_text(first_column).map(Self)
    }
}

/// A text column that is parsed as `T`, such as the name of an enum variant.
pub struct ParsedColumn<T>(pub T);

impl<T: FromStr> FromColumns<'_> for ParsedColumn<T> {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        row.parse_column(first_column).map(Self)
    }
}

impl FromColumns<'_> for EntryId {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        row.get_id(first_column)
    }
}

impl FromColumns<'_> for Option<EntryId> {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        row.get_optional_id(first_column)
    }
}

impl FromColumns<'_> for Time {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        row.get_time(first_column)
    }
}

impl FromColumns<'_> for Option<Time> {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        Ok(row.get::<Option<i64>>(first_column)?.map(Time::from_millis))
    }
}

impl FromColumns<'_> for Option<Blinding> {
    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        let create_error =
            || StoreError::Corrupt(format!("the blinding value in result column {first_column}"));
        let column_bytes: Option<&[u8]> = row.get(first_column)?;
        column_bytes.map(|bytes| Blinding::from_bytes(bytes).ok_or_else(create_error)).transpose()
    }
}

/// Implements [`FromColumns`] for types that sqlx decodes on both engines.
macro_rules! impl_from_columns {
    ($($column_type:ty),+) => {$(
        impl<'r> FromColumns<'r> for $column_type {
            fn from_columns(row: &'r Row, first_column: usize) -> Result<Self> {
                row.get(first_column)
            }
        }
    )+};
}

impl_from_columns!(bool, i32, i64, String, Vec<u8>, &'r str, &'r [u8]);
impl_from_columns!(Option<bool>, Option<i32>, Option<i64>, Option<String>, Option<&'r str>, Option<&'r [u8]>);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::PositionRow;
    use crate::{ConnectionProfile, Database};

    define_row! {
        struct NestedRow<'r> {
            name: &'r str,
            position: PositionRow,
            missing_id: DeferredColumns<'r, EntryId>,
            deferred_position: DeferredColumns<'r, PositionRow>,
            optional_number: Option<i64>,
        }
    }

    #[tokio::test]
    async fn decode_reads_fields_in_declaration_order() {
        let database = Database::from_sqlite_path(":memory:".as_ref());
        let mut connection = database.connect(ConnectionProfile::Read, "test").await.unwrap();
        let row = connection.fetch_all("SELECT 'first', 1, 2, 3, NULL, 4, 5, 6, 7").await.unwrap().remove(0);

        let decoded_row: NestedRow<'_> = row.decode().unwrap();
        assert_eq!(decoded_row.name, "first");
        assert_eq!(decoded_row.position.to_key(), (1, 2, 3));
        assert!(decoded_row.missing_id.decode().is_err());
        assert_eq!(decoded_row.deferred_position.decode().unwrap().to_key(), (4, 5, 6));
        assert_eq!(decoded_row.optional_number, Some(7));
    }
}
