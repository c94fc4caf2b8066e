//! Topics, record keys, partition hashes and dead letters, as Maxwell works them out.

use std::sync::Arc;

use super::format::{Member, opening};
use super::text::{enclose, member, quoted, write_number, write_random_uuid};
use super::{Addressing, KeyFormat, PartitionBy, type_name};
use crate::binlog::RowsKind;
use crate::producer::Route;
use crate::schema::TableName;
use crate::stage::batch::{Row, TransactionInfo};
use crate::stage::partition::{PartitionHash, Template};
use crate::stage::plan::Field;

/// What a dead letter says, up to the key's values, behind the message's type.
pub(super) const DEAD_LETTER_REASON: &[u8] = b"\",\"reason\":\"RecordTooLargeException\",\"data\":";

impl Addressing {
    pub(super) fn route(&self, topic: &Template, name: &TableName, message_type: &str) -> Arc<Route> {
        let TableName { database, table } = name;
        Arc::new(Route {
            topic: topic.expand(database, table, message_type),
            dead_letter_topic: self.dead_letter_topic.as_ref().map(|topic| topic.expand(database, table, "")),
            origin: name.to_string(),
        })
    }

    /// The hash of all rows of a table, where it does not depend on the row.
    pub(super) fn table_hash(&self, name: &TableName, has_key: bool) -> Option<i32> {
        match self.partition_by {
            PartitionBy::Database => Some(self.hash.hash(name.database.as_bytes())),
            PartitionBy::Table => Some(self.hash.hash(name.table.as_bytes())),
            PartitionBy::PrimaryKey if !has_key => {
                Some(self.hash.hash(format!("{}{}", name.database, name.table).as_bytes()))
            }
            PartitionBy::PrimaryKey | PartitionBy::TransactionId | PartitionBy::ThreadId | PartitionBy::Random => None,
        }
    }
}

impl KeyFormat {
    /// A record key up to the key's columns.
    pub(super) fn opening(self, name: &TableName) -> Box<[u8]> {
        match self {
            Self::Hash => opening(name),
            Self::Array => [quoted("[", &name.database, ""), quoted(",", &name.table, ",")].concat().into(),
        }
    }
}

#[derive(Debug)]
pub(super) struct TableAddress {
    /// By [`RowsKind`].
    routes: [Arc<Route>; 3],
    key_format: KeyFormat,
    key_opening: Box<[u8]>,
    key: Vec<Member>,
    /// The key's columns under their own names, if there are dead letters.
    dead_letter_key: Option<Vec<Member>>,
    hash: PartitionHash,
    table_hash: Option<i32>,
    partition_by: PartitionBy,
    partition_fields: Vec<Field>,
}

impl TableAddress {
    pub fn new(name: &TableName, shown: &[Field], key: &[Field], addressing: &Addressing) -> Self {
        let members = |lead: &dyn Fn(&str) -> Box<[u8]>| {
            key.iter().map(|field| Member { lead: lead(&field.name), field: field.clone() }).collect()
        };
        let named = |column: &String| shown.iter().find(|field| *field.name == *column).cloned();
        let kinds = [RowsKind::Insert, RowsKind::Update, RowsKind::Delete];
        Self {
            routes: kinds.map(|kind| addressing.route(&addressing.topic, name, type_name(kind))),
            key_format: addressing.key_format,
            key_opening: addressing.key_format.opening(name),
            key: members(&|column| match addressing.key_format {
                KeyFormat::Hash => member(&format!("pk.{}", column.to_lowercase())),
                KeyFormat::Array => quoted(",{", &column.to_lowercase(), ":"),
            }),
            dead_letter_key: addressing.dead_letter_topic.as_ref().map(|_| members(&member)),
            hash: addressing.hash,
            table_hash: addressing.table_hash(name, !key.is_empty()),
            partition_by: addressing.partition_by,
            partition_fields: addressing.partition_columns.iter().filter_map(named).collect(),
        }
    }

    pub fn route(&self, kind: RowsKind) -> &Arc<Route> {
        &self.routes[kind as usize]
    }

    pub fn write_key(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(&self.key_opening);
        let start = out.len();
        for Member { lead, field } in &self.key {
            out.extend_from_slice(lead);
            match field.bytes(row.value(field.slot)) {
                Some(bytes) => field.codec.write_key(bytes, out).map_err(|error| field.unreadable(error))?,
                None => out.extend_from_slice(b"null"),
            }
            if self.key_format == KeyFormat::Array {
                out.push(b'}');
            }
        }
        match self.key_format {
            KeyFormat::Hash if self.key.is_empty() => {
                out.extend_from_slice(b",\"_uuid\":\"");
                write_random_uuid(out);
                out.extend_from_slice(b"\"}");
            }
            KeyFormat::Hash => out.push(b'}'),
            KeyFormat::Array => {
                enclose(start, *b"[]", out);
                out.push(b']');
            }
        }
        Ok(())
    }

    /// Writes nothing without a dead letter topic.
    pub fn write_dead_letter(
        &self,
        opening: &[u8],
        kind: RowsKind,
        row: &Row<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let Some(key) = &self.dead_letter_key else { return Ok(()) };
        for part in [opening, b",\"type\":\"", type_name(kind).as_bytes(), DEAD_LETTER_REASON] {
            out.extend_from_slice(part);
        }
        let start = out.len();
        key.iter().try_for_each(|member| member.write(row.value(member.field.slot), true, out))?;
        enclose(start, *b"{}", out);
        out.push(b'}');
        Ok(())
    }

    /// `text` is scratch space.
    pub fn hash(&self, row: &Row<'_>, transaction: &TransactionInfo, text: &mut Vec<u8>) -> Result<i32, String> {
        text.clear();
        write_values(&self.partition_fields, row, text)?;
        if text.is_empty() {
            if let Some(hash) = self.table_hash {
                return Ok(hash);
            }
            let mut write_id = |id: Option<u64>| match id {
                Some(id) => write_number(id, text),
                None => text.extend_from_slice(b"null"),
            };
            match self.partition_by {
                PartitionBy::TransactionId => write_id(transaction.xid),
                PartitionBy::ThreadId => write_id(transaction.thread_id.map(u64::from)),
                PartitionBy::Random => return Ok(fastrand::i32(..)),
                _ => write_values(self.key.iter().map(|member| &member.field), row, text)?,
            }
        }
        Ok(self.hash.hash(if text.is_empty() { b"None" } else { text }))
    }
}

/// The values' texts with nothing between them.
fn write_values<'a>(
    fields: impl IntoIterator<Item = &'a Field>,
    row: &Row<'_>,
    text: &mut Vec<u8>,
) -> Result<(), String> {
    fields.into_iter().try_for_each(|field| match field.bytes(row.value(field.slot)) {
        Some(bytes) => field.codec.write_text(bytes, text).map_err(|error| field.unreadable(error)),
        None => Ok(()),
    })
}
