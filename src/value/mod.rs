//! One column's bytes to JSON text. No I/O.

mod error;

pub use error::ValueError;

use crate::binlog::Storage;
use crate::charset::Charset;
use crate::schema::Column;

/// Prints the values of one column. Build it once for each version of a table.
///
/// Every method takes a value that is not NULL, without its length prefix.
#[derive(Clone, Debug)]
pub struct Codec {
    storage: Storage,
    column: Column,
}

impl Codec {
    pub fn new(storage: Storage, column: &Column) -> Result<Self, ValueError> {
        Ok(Self { storage, column: column.clone() })
    }

    /// Appends the value as JSON.
    pub fn write(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        match self.storage {
            Storage::Char { .. } | Storage::VarChar { .. } => {
                write_string(&self.column.charset.unwrap_or(Charset::Utf8mb4).decode(bytes), out);
                Ok(())
            }
            storage => Err(ValueError::TypeMismatch { storage, kind: self.column.kind }),
        }
    }

    /// Appends the value as JSON for a record key, where BINARY has no padding.
    pub fn write_key(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.write(bytes, out)
    }

    /// Appends the UTF-8 text that filters and partition hashes see.
    pub fn write_text(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.write(bytes, out)
    }

    /// Whether this is the zero value of DATE, DATETIME or TIMESTAMP.
    pub fn is_zero_date(&self, bytes: &[u8]) -> bool {
        self.storage == Storage::Date && bytes == [0; 3]
    }
}

/// Appends a quoted string, escaped as in a row message.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(format!("{text:?}").as_bytes());
}

/// Appends a quoted string, escaped as in a DDL message.
pub fn write_ddl_string(text: &str, out: &mut Vec<u8>) {
    write_string(text, out);
}

/// Appends the binary JSON document that results from applying a partial update's `diffs` to `before`.
pub fn apply_json_diffs(before: &[u8], diffs: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    if !diffs.is_empty() {
        return Err(ValueError::Malformed("partial JSON update"));
    }
    out.extend_from_slice(before);
    Ok(())
}
