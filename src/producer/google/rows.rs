//! Messages as rows of BigQuery: each top-level key fills the column of its name. The client takes only Arrow.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;

use super::json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A string, or the JSON of an object or array.
    Text,
    Integer,
    Float,
    Boolean,
    Names,
}

impl Kind {
    fn of(name: &str, value: &[u8]) -> Self {
        match value {
            [b'[', ..] if matches!(name, "primary_key_columns" | "primaryKeyColumns") => Self::Names,
            [b'"' | b'{' | b'[', ..] => Self::Text,
            b"true" | b"false" => Self::Boolean,
            _ if value.iter().any(|byte| b".eE".contains(byte)) => Self::Float,
            _ => Self::Integer,
        }
    }

    pub fn sql(self) -> &'static str {
        match self {
            Self::Text => "STRING",
            Self::Integer => "INT64",
            Self::Float => "FLOAT64",
            Self::Boolean => "BOOL",
            Self::Names => "ARRAY<STRING>",
        }
    }

    /// `None` if a value is of another kind.
    fn array(self, values: &[Option<&[u8]>]) -> Option<ArrayRef> {
        fn collect<'a, T, A: FromIterator<Option<T>>>(
            values: &[Option<&'a [u8]>],
            read: impl Fn(&'a [u8]) -> Option<T>,
        ) -> Option<A> {
            values.iter().map(|value| value.map_or(Some(None), |value| read(value).map(Some))).collect()
        }
        fn parse<T: std::str::FromStr>(value: &[u8]) -> Option<T> {
            str::from_utf8(value).ok()?.parse().ok()
        }
        Some(match self {
            Self::Text => Arc::new(collect::<_, StringArray>(values, json::text)?),
            Self::Integer => Arc::new(collect::<i64, Int64Array>(values, parse)?),
            Self::Float => Arc::new(collect::<f64, Float64Array>(values, parse)?),
            Self::Boolean => Arc::new(collect::<bool, BooleanArray>(values, parse)?),
            Self::Names => {
                // An array in BigQuery can be empty, but not null.
                let mut lists = ListBuilder::new(StringBuilder::new());
                for value in values {
                    lists.append_value(json::items(value.unwrap_or_default()).into_iter().map(json::text));
                }
                Arc::new(lists.finish())
            }
        })
    }
}

/// Two messages of Arrow's streaming format.
pub(super) struct Rows {
    pub columns: Vec<Column>,
    pub schema: Vec<u8>,
    pub batch: Vec<u8>,
}

impl Rows {
    /// The columns are the `known` ones, then any others that the messages fill. An error names no value.
    pub fn new<'a>(known: &[Column], messages: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<Self, String> {
        let (count, mut columns) = (messages.len(), known.to_vec());
        let mut cells = vec![vec![None; count]; columns.len()];
        for (row, message) in messages.enumerate() {
            for &[key, value] in json::items(message).as_chunks().0.iter().filter(|[_, value]| value != b"null") {
                let name = json::text(key).unwrap_or(Cow::Borrowed(""));
                let place = columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
                    columns.push(Column { kind: Kind::of(&name, value), name: name.into() });
                    cells.push(vec![None; count]);
                    columns.len() - 1
                });
                cells[place][row] = Some(value);
            }
        }
        let arrays = columns.iter().zip(&cells).map(|(Column { name, kind }, values)| {
            let array = kind.array(values).ok_or_else(|| format!("the value of {name} is no {}", kind.sql()))?;
            Ok((name, array, true))
        });
        let (schema, batch) = serialise(arrays.collect::<Result<_, String>>()?).map_err(|error| error.to_string())?;
        Ok(Self { columns, schema, batch })
    }
}

fn serialise(arrays: Vec<(&String, ArrayRef, bool)>) -> Result<(Vec<u8>, Vec<u8>), ArrowError> {
    let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    let schema = std::mem::take(writer.get_mut());
    writer.write(&batch)?;
    Ok((schema, std::mem::take(writer.get_mut())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(known: &[Column], messages: &[&str]) -> Result<Rows, String> {
        Rows::new(known, messages.iter().map(|message| message.as_bytes()))
    }

    #[test]
    fn columns_are_only_added_and_a_null_needs_none() {
        let first = rows(&[], &[r#"{"ts":1,"gtid":null,"push_ts":1.5}"#]).unwrap();
        let second = rows(&first.columns, &[r#"{"push_ts":2,"commit":true,"data":{}}"#]).unwrap();
        let columns: Vec<_> = second.columns.iter().map(|it| format!("{} {}", it.name, it.kind.sql())).collect();
        assert_eq!(columns, ["ts INT64", "push_ts FLOAT64", "commit BOOL", "data STRING"]);
    }

    #[test]
    fn a_value_is_refused_rather_than_rounded() {
        for value in ["1.5", "9223372036854775808", "\"1\""] {
            let problem = rows(&[], &[r#"{"n":1}"#, &format!(r#"{{"n":{value}}}"#)]).err();
            assert_eq!(problem.as_deref(), Some("the value of n is no INT64"));
        }
    }
}
