//! What statements return: rows from either driver, and the records that routines pack into them.

use bytes::Buf;
use tokio_postgres::types::{FromSql, Type};

use super::abort::{Abort, TxnResult};
use super::query::Converted;
use crate::error::Error;

pub(crate) enum Row {
    Native(tokio_postgres::Row),
    #[cfg(feature = "sqlx")]
    Sqlx(sqlx::postgres::PgRow),
}

/// A column's position, or its name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Column {
    At(usize),
    Named(&'static str),
}

impl From<usize> for Column {
    fn from(position: usize) -> Self {
        Self::At(position)
    }
}

impl From<&'static str> for Column {
    fn from(name: &'static str) -> Self {
        Self::Named(name)
    }
}

/// A value in the server's binary format, with the OID of its type.
pub(super) struct Cell<'a>(pub(super) u32, pub(super) Option<&'a [u8]>);

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(Self(kind.oid(), Some(raw)))
    }

    fn from_sql_null(kind: &Type) -> Converted<Self> {
        Ok(Self(kind.oid(), None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl<'a> Cell<'a> {
    fn decode<T: FromSql<'a>>(self) -> Option<T> {
        T::from_sql_nullable(&Type::from_oid(self.0).filter(T::accepts)?, self.1).ok()
    }
}

fn unexpected() -> Abort {
    let cause = "the schema has a value that laneq did not write; restore it from a backup";
    Error::database(cause).into()
}

impl Row {
    pub(crate) fn get<'a, T: FromSql<'a>>(&'a self, column: impl Into<Column>) -> TxnResult<T> {
        self.cell(column.into()).and_then(Cell::decode).ok_or_else(unexpected)
    }

    fn cell(&self, column: Column) -> Option<Cell<'_>> {
        match (self, column) {
            (Self::Native(row), Column::At(position)) => row.try_get(position).ok(),
            (Self::Native(row), Column::Named(name)) => row.try_get(name).ok(),
            #[cfg(feature = "sqlx")]
            (Self::Sqlx(row), column) => super::with_sqlx::cell(row, column),
        }
    }
}

/// The fields of a record, as `record_send` packs them. With it one statement returns rows of
/// several shapes.
pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Takes the next field.
    pub(crate) fn take<T: FromSql<'a>>(&mut self) -> TxnResult<T> {
        self.next_cell().and_then(Cell::decode).ok_or_else(unexpected)
    }

    /// Takes a field that is an array, or null for an empty one.
    pub(crate) fn take_all<T: FromSql<'a>>(&mut self) -> TxnResult<Vec<T>> {
        Ok(self.take::<Option<_>>()?.unwrap_or_default())
    }

    /// Takes a field that is a whole row of a table.
    pub(crate) fn take_record(&mut self) -> TxnResult<Self> {
        let record =
            self.next_cell().and_then(|Cell(_, value)| Cell(Type::BYTEA.oid(), value).decode());
        record.ok_or_else(unexpected)
    }

    fn next_cell(&mut self) -> Option<Cell<'a>> {
        let (oid, length) = (self.0.try_get_u32().ok()?, self.0.try_get_i32().ok()?);
        let Ok(length) = usize::try_from(length) else { return Some(Cell(oid, None)) };
        Some(Cell(oid, Some(self.0.split_off(..length)?)))
    }
}

impl<'a> FromSql<'a> for Fields<'a> {
    fn from_sql(_: &Type, mut raw: &'a [u8]) -> Converted<Self> {
        let _count = raw.try_get_u32()?;
        Ok(Self(raw))
    }

    tokio_postgres::types::accepts!(BYTEA);
}
