//! A column, as far as reading its values needs.

use serde::{Deserialize, Serialize};

use crate::charset::Charset;

/// A column's type, with aliases resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[rustfmt::skip]
pub enum ColumnType {
    TinyInt, SmallInt, MediumInt, Int, BigInt, Float, Double, Decimal, Bit,
    Year, Date, Time, DateTime, Timestamp,
    Char, VarChar, TinyText, Text, MediumText, LongText,
    Binary, VarBinary, TinyBlob, Blob, MediumBlob, LongBlob,
    Enum, Set, Json, Vector, Uuid, Inet4, Inet6,
    Geometry, Point, LineString, Polygon, MultiPoint, MultiLineString, MultiPolygon, GeometryCollection,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// Set for integer types only.
    pub unsigned: bool,
    /// Set for string types only. With [`Charset::Binary`] a value is bytes, whatever the type is called.
    pub charset: Option<Charset>,
    /// ENUM and SET members, as `SELECT` shows them.
    pub labels: Vec<String>,
    /// Digits after the second, for TIME, DATETIME and TIMESTAMP.
    pub fraction_digits: u8,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind, unsigned: false, charset: None, labels: Vec::new(), fraction_digits: 0 }
    }
}
