//! Topics, record keys, partition hashes and dead letters, as Maxwell works them out.

use std::sync::Arc;

use super::format::{Member, opening};
use super::text::{enclose, member, quoted, write_number, write_random_uuid};
use super::{Addressing, KeyFormat, Output, PartitionBy};
use crate::producer::Route;
use crate::schema::TableName;
use crate::stage::batch::{MessageType, Row, TransactionInfo};
use crate::stage::partition::{PartitionHash, Template};
use crate::stage::plan::{Contents, Field};

/// What a dead letter says, up to the key's values, behind the message's type.
pub(super) const DEAD_LETTER_REASON: &[u8] = b"\",\"reason\":\"RecordTooLargeException\",\"data\":";

impl Addressing {
    /// Where the rows of a table go.
    pub(super) fn topic_of(&self, name: &TableName) -> &Template {
        self.routes.find(name).unwrap_or(&self.topic)
    }

    pub(super) fn route(&self, topic: &Template, name: &TableName, message_type: &str) -> Arc<Route> {
        self.route_to(topic.expand(&name.database, &name.table, message_type), name)
    }

    fn route_to(&self, topic: String, name: &TableName) -> Arc<Route> {
        let TableName { database, table } = name;
        Arc::new(Route {
            topic,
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
    /// By [`MessageType`].
    routes: [Arc<Route>; MessageType::ALL.len()],
    key_format: KeyFormat,
    key_opening: Box<[u8]>,
    key: Vec<Member>,
    dead_letter: Option<DeadLetter>,
    /// Rows with no key have a new record key each, which nothing could bury.
    pub has_tombstones: bool,
    hash: PartitionHash,
    table_hash: Option<i32>,
    partition_by: PartitionBy,
    partition_fields: Vec<Field>,
    /// A script has given the text to hash, which counts even if it is empty.
    is_partition_given: bool,
}

#[derive(Debug)]
struct DeadLetter {
    opening: Box<[u8]>,
    /// The key's columns under their own names. None of them where messages are encrypted.
    key: Vec<Member>,
}

impl TableAddress {
    pub fn new(
        name: &TableName,
        contents: &Contents,
        shown: &[Field],
        key: &[Field],
        addressing: &Addressing,
        output: &Output,
    ) -> Self {
        let members = |lead: &dyn Fn(&str) -> Box<[u8]>| {
            key.iter().map(|field| Member { lead: lead(&field.name), field: field.clone() }).collect()
        };
        let named = |column: &String| shown.iter().find(|field| *field.name == *column).cloned();
        let topic = addressing.topic_of(name);
        let route = |message_type: MessageType| match &contents.topic {
            Some(given) => addressing.route_to(given.clone(), name),
            None => addressing.route(topic, name, message_type.name()),
        };
        Self {
            routes: MessageType::ALL.map(route),
            key_format: addressing.key_format,
            key_opening: addressing.key_format.opening(name),
            key: members(&|column| match addressing.key_format {
                KeyFormat::Hash => member(&format!("pk.{}", column.to_lowercase())),
                KeyFormat::Array => quoted(",{", &column.to_lowercase(), ":"),
            }),
            dead_letter: addressing.dead_letter_topic.as_ref().map(|_| DeadLetter {
                opening: opening(name),
                key: if output.encryption.is_some() { Vec::new() } else { members(&member) },
            }),
            has_tombstones: addressing.tombstones && !key.is_empty(),
            hash: addressing.hash,
            table_hash: addressing.table_hash(name, !key.is_empty()),
            partition_by: addressing.partition_by,
            partition_fields: match &contents.partition {
                Some(given) => vec![given.clone()],
                None => addressing.partition_columns.iter().filter_map(named).collect(),
            },
            is_partition_given: contents.partition.is_some(),
        }
    }

    pub fn route(&self, message_type: MessageType) -> &Arc<Route> {
        &self.routes[message_type as usize]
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
    pub fn write_dead_letter(&self, message_type: MessageType, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let Some(DeadLetter { opening, key }) = &self.dead_letter else { return Ok(()) };
        for part in [&**opening, b",\"type\":\"", message_type.name().as_bytes(), DEAD_LETTER_REASON] {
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
        if self.is_partition_given {
            return Ok(self.hash.hash(text));
        }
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
