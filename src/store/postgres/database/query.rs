//! A statement with its parameters, and how this crate's types are bound and read.

use std::fmt;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use crate::error::Result;
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::Time;

/// The text is constant, so every value is a bound parameter. `laneq.` in it stands for the schema.
pub(crate) struct Query {
    pub(crate) sql: &'static str,
    pub(crate) params: Vec<Param>,
}

/// A bound value. The driver logs parameters at debug level, so its `Debug` hides bodies and
/// secrets.
pub(crate) struct Param(pub(crate) Box<dyn ToSql + Send + Sync>);

impl fmt::Debug for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl ToSql for Param {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        self.0.to_sql_checked(kind, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

macro_rules! query {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::store::postgres::database::Query { sql: $sql, params: vec![$($crate::store::postgres::database::Param(Box::new($param))),*] }
    };
}

/// A query with one array for each column of `$rows`, to `unnest`. Other parameters follow them.
macro_rules! query_rows {
    ($sql:expr, $rows:expr, |$row:ident| [$($column:expr),* $(,)?] $(, $param:expr)* $(,)?) => {
        query!($sql $(, $rows.map(|$row| $column).collect::<Vec<_>>())* $(, $param)*)
    };
}

type Converted<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A `u64` as an `int8`. Nothing stored reaches 2^63, so a higher bound can be lowered to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Number(pub(crate) u64);

impl ToSql for Number {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.put_i64(i64::try_from(self.0).unwrap_or(i64::MAX));
        Ok(IsNull::No)
    }

    accepts!(INT8);
    to_sql_checked!();
}

impl FromSql<'_> for Number {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(Self(i64::from_sql(kind, raw)?.try_into()?))
    }

    accepts!(INT8);
}

impl ToSql for Time {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        Number(self.micros()).to_sql(kind, out)
    }

    accepts!(INT8);
    to_sql_checked!();
}

impl FromSql<'_> for Time {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(Self::from_micros(Number::from_sql(kind, raw)?.0).min(Self::NEVER))
    }

    accepts!(INT8);
}

/// Fingerprints are big-endian, so that the database sorts them as this crate does.
impl ToSql for Fingerprint {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.put_u128((*self).into());
        Ok(IsNull::No)
    }

    accepts!(UUID);
    to_sql_checked!();
}

impl FromSql<'_> for Fingerprint {
    fn from_sql(_: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(u128::from_be_bytes(raw.try_into()?).into())
    }

    accepts!(UUID);
}
