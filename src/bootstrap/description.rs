//! How to read one version of a table: what to select, and in the order of which key.

use std::sync::Arc;

use super::CopyError;
use super::image::{Conversion, Sizes};
use crate::checkpoint::{CopyKey, Key};
use crate::schema::{Column, ColumnType, Table, TableName, fold_case};
use crate::source::{Connection, Row, SourceError, quote_name, quote_text};
use crate::stage::shape::{Shape, Slot};

pub(super) struct Description {
    pub shape: Arc<Shape>,
    pub conversions: Vec<Conversion>,
    /// The primary key, or else a unique one of NOT NULL columns, or else empty.
    key: Vec<KeyPart>,
    pub copy_key: CopyKey,
    /// The server's columns when this was made.
    columns: Vec<(String, Sizes)>,
}

struct KeyPart {
    column: usize,
    /// Reading against an index's direction would sort the table for each chunk.
    is_descending: bool,
}

impl Description {
    pub fn read(table: &Arc<Table>, connection: &mut Connection) -> Result<Self, CopyError> {
        let (columns, flavor) = (read_columns(&table.name, connection)?, connection.version().flavor);
        let sizes = table.columns.iter().map(|column| {
            let found = columns.iter().find(|(name, _)| fold_case(name) == fold_case(&column.name));
            let missing =
                || CopyError::Refused(format!("the server shows no column `{}` in {}", column.name, table.name));
            found.map(|(_, sizes)| sizes).ok_or_else(missing)
        });
        let sizes: Vec<&Sizes> = sizes.collect::<Result<_, _>>()?;
        let conversions: Vec<_> =
            table.columns.iter().zip(&sizes).map(|(column, sizes)| Conversion::new(column, sizes, flavor)).collect();
        let slots = conversions.iter().enumerate().map(|(index, it)| Slot { storage: it.storage, column: Some(index) });
        let shape = Arc::new(Shape { table: table.clone(), healed: false, slots: slots.collect(), row_end: None });
        // Under `binlog_row_image=MINIMAL`, only the server's own choice of key is in every event.
        let is_usable = |part: &KeyPart| compares_as_it_sorts(&table.columns[part.column], sizes[part.column]);
        let keys = read_keys(table, connection)?.into_iter().filter(|key| key.iter().all(is_usable));
        let key = keys.min_by_key(|key| !key.iter().all(|part| sizes[part.column].is_key)).unwrap_or_default();
        let order = key.iter().map(|part| {
            let Sizes { column_type, collation, .. } = sizes[part.column];
            let direction = if part.is_descending { "desc" } else { "asc" };
            format!("{} {} {direction}", String::from_utf8_lossy(column_type), collation.as_deref().unwrap_or("-"))
        });
        let copy_key = CopyKey {
            columns: key.iter().map(|part| table.columns[part.column].name.clone()).collect(),
            order: order.collect(),
        };
        Ok(Self { shape, conversions, key, copy_key, columns })
    }

    /// Fails if the server's table has changed since.
    pub fn check(&self, connection: &mut Connection) -> Result<(), CopyError> {
        let name = &self.shape.table.name;
        let is_same = read_columns(name, connection)? == self.columns;
        if is_same {
            Ok(())
        } else {
            Err(CopyError::Refused(format!("{name} was altered, and the binlog does not show it")))
        }
    }

    pub fn quoted_table(&self) -> String {
        let TableName { database, table } = &self.shape.table.name;
        format!("{}.{}", quote_name(database), quote_name(table))
    }

    /// Selects the rows that meet every one of `conditions`, in the order of the key if there is one.
    pub fn select(&self, conditions: &[&str]) -> String {
        let expressions: Vec<_> = self.conversions.iter().map(|conversion| conversion.expression.as_str()).collect();
        let mut sql = format!("SELECT {} FROM {}", expressions.join(", "), self.quoted_table());
        for (index, condition) in conditions.iter().enumerate() {
            sql.extend([if index == 0 { " WHERE (" } else { " AND (" }, condition, ")"]);
        }
        for (index, part) in self.key.iter().enumerate() {
            let direction = if part.is_descending { " DESC" } else { "" };
            sql.extend([if index == 0 { " ORDER BY " } else { ", " }, &self.quoted_column(part), direction]);
        }
        sql
    }

    /// Spelled out, since the servers use no index for `(a, b) > (1, 2)`.
    pub fn is_after(&self, key: &Key) -> String {
        let alternatives = self.key.iter().zip(key).enumerate().map(|(equal_parts, (part, value))| {
            let beyond = format!("{} {} {value}", self.quoted_column(part), if part.is_descending { "<" } else { ">" });
            self.equalities(&key[..equal_parts]).chain([beyond]).collect::<Vec<_>>().join(" AND ")
        });
        alternatives.collect::<Vec<_>>().join(" OR ")
    }

    pub fn is_among(&self, keys: &[Key]) -> String {
        keys.iter().map(|key| self.equalities(key).collect::<Vec<_>>().join(" AND ")).collect::<Vec<_>>().join(" OR ")
    }

    fn equalities(&self, values: &[String]) -> impl Iterator<Item = String> {
        self.key.iter().zip(values).map(|(part, value)| format!("{} = {value}", self.quoted_column(part)))
    }

    fn quoted_column(&self, part: &KeyPart) -> String {
        quote_name(&self.shape.table.columns[part.column].name)
    }
}

/// Where a server's `>` disagrees with its `ORDER BY`, a cursor would skip rows. A SET is compared as a double, and
/// MariaDB sorts a CHAR with its padding even under a collation that compares without.
fn compares_as_it_sorts(column: &Column, sizes: &Sizes) -> bool {
    match column.kind {
        ColumnType::Set => column.labels.len() <= f64::MANTISSA_DIGITS as usize,
        ColumnType::Char => !sizes.collation.as_ref().is_some_and(|name| name.contains("_nopad")),
        _ => true,
    }
}

fn is_named(name: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", quote_text(&name.database), quote_text(&name.table))
}

fn read_columns(name: &TableName, connection: &mut Connection) -> Result<Vec<(String, Sizes)>, SourceError> {
    let rows = connection.query(&format!(
        "SELECT column_name, column_type, collation_name, IFNULL(numeric_precision, 0), IFNULL(numeric_scale, 0), \
         LEAST(IFNULL(character_octet_length, 0), 255), column_key \
         FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
        is_named(name)
    ))?;
    let column = |row: &Row| {
        let (column_type, collation) = (row.bytes(1).unwrap_or_default().into(), row.optional_text(2)?.map(Into::into));
        let is_key = row.bytes(6) == Some(b"PRI");
        let sizes = Sizes {
            column_type,
            collation,
            is_key,
            precision: row.parse(3)?,
            scale: row.parse(4)?,
            bytes: row.parse(5)?,
        };
        Ok((row.text(0)?.into(), sizes))
    };
    rows.iter().map(column).collect()
}

/// The unique keys of NOT NULL columns, the primary one first.
fn read_keys(table: &Table, connection: &mut Connection) -> Result<Vec<Vec<KeyPart>>, SourceError> {
    let rows = connection.query(&format!(
        "SELECT index_name, column_name, nullable = 'YES', collation <=> 'D' FROM information_schema.statistics \
         WHERE {} AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
        is_named(&table.name)
    ))?;
    let part = |row: &Row| {
        let name = fold_case(row.optional_text(1).ok()??);
        let column = table.columns.iter().position(|column| fold_case(&column.name) == name)?;
        (row.bytes(2) == Some(b"0")).then_some(KeyPart { column, is_descending: row.bytes(3) == Some(b"1") })
    };
    // MariaDB may list the hidden end of a system-versioned row's period, which is the same for all current rows.
    let is_hidden = |row: &&Row| table.has_hidden_period() && row.bytes(1) == Some(b"row_end");
    let indexes = rows.chunk_by(|left, right| left.bytes(0) == right.bytes(0));
    Ok(indexes.filter_map(|index| index.iter().filter(|row| !is_hidden(row)).map(part).collect()).collect())
}
