//! The `data`, `old` and `primary_key` of one table's rows.

use std::ops::Range;

use super::address::TableAddress;
use super::text::{enclose, member, quoted};
use super::{Output, Settings};
use crate::binlog::Cell;
use crate::schema::TableName;
use crate::stage::batch::Row;
use crate::stage::plan::Field;
use crate::value::write_string;

/// All text that does not depend on a row, escaped once.
#[derive(Debug)]
pub(in crate::stage) struct RowFormat {
    /// `{"database":"d","table":"t"`
    pub(super) opening: Box<[u8]>,
    members: Box<[Member]>,
    key_values: Option<KeyValues>,
    /// The whole member `primary_key_columns`, or nothing.
    key_columns: Vec<u8>,
    writes_nulls: bool,
    pub(super) address: Option<TableAddress>,
    pub hides_columns: bool,
}

/// The member `primary_key`.
#[derive(Debug)]
struct KeyValues {
    lead: Box<[u8]>,
    /// `None` for an excluded column.
    fields: Vec<Option<Field>>,
}

#[derive(Debug)]
pub(super) struct Member {
    /// All that precedes the value, starting with a comma.
    pub lead: Box<[u8]>,
    pub field: Field,
}

impl Member {
    /// Appends the member. A NULL is left out unless `writes_nulls`.
    #[inline(always)]
    pub fn write(&self, cell: Cell<'_>, writes_nulls: bool, out: &mut Vec<u8>) -> Result<(), String> {
        if let Some(bytes) = self.field.bytes(cell) {
            out.extend_from_slice(&self.lead);
            self.field.codec.write(bytes, out).map_err(|error| self.field.unreadable(error))?;
        } else if writes_nulls {
            out.extend_from_slice(&self.lead);
            out.extend_from_slice(b"null");
        }
        Ok(())
    }
}

pub(super) fn opening(name: &TableName) -> Box<[u8]> {
    [quoted("{\"database\":", &name.database, ""), quoted(",\"table\":", &name.table, "")].concat().into()
}

impl RowFormat {
    pub fn new(name: &TableName, fields: &[Field], key: &[Field], settings: &Settings) -> Result<Self, String> {
        let output = &settings.output;
        let is_shown = |field: &&Field| !output.excluded_columns.matches(&field.name);
        let shown: Vec<Field> = fields.iter().filter(is_shown).cloned().collect();
        if let Some(hidden) = key.iter().find(|field| !is_shown(field)).filter(|_| settings.addressing.is_some()) {
            return Err(format!(
                "exclude_columns hides `{}`, a key column of {name}, but a record's key would show it. Take it out of \
                 exclude_columns, or exclude the table",
                hidden.name
            ));
        }
        let key_fields = || key.iter().map(|field| Some(field).filter(is_shown).cloned()).collect();
        Ok(Self {
            opening: opening(name),
            key_values: output
                .primary_keys
                .then(|| KeyValues { lead: member(&output.spell("primary_key")), fields: key_fields() }),
            key_columns: if output.primary_key_columns { key_columns(key, output) } else { Vec::new() },
            writes_nulls: output.nulls,
            address: settings.addressing.as_ref().map(|addressing| TableAddress::new(name, &shown, key, addressing)),
            hides_columns: shown.len() < fields.len(),
            members: shown
                .into_iter()
                .map(|field| Member { lead: member(&output.spell(&field.name)), field })
                .collect(),
        })
    }

    /// Appends the rest of a message, from `primary_key` on. `places` is scratch space.
    #[inline]
    pub(super) fn write(&self, row: &Row<'_>, places: &mut Vec<Range<usize>>, out: &mut Vec<u8>) -> Result<(), String> {
        if let Some(KeyValues { lead, fields }) = &self.key_values {
            out.extend_from_slice(lead);
            write_key_values(fields, row, out)?;
        }
        if !self.key_columns.is_empty() {
            out.extend_from_slice(&self.key_columns);
        }
        out.extend_from_slice(b",\"data\":");
        if row.before.is_empty() {
            self.write_data(row, out)?;
        } else {
            self.write_updated_data(row, places, out)?;
            self.write_old(row, places, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    #[inline]
    fn write_data(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        for member in &self.members {
            match row.cells[member.field.slot] {
                Cell::Absent => {}
                cell => member.write(cell, self.writes_nulls, out)?,
            }
        }
        enclose(start, *b"{}", out);
        Ok(())
    }

    /// Writes the after image, then the columns that only the before image has. Notes where each member went.
    fn write_updated_data(
        &self,
        row: &Row<'_>,
        places: &mut Vec<Range<usize>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        let mut is_partial = false;
        places.clear();
        for member in &self.members {
            let member_start = out.len();
            match row.cells[member.field.slot] {
                Cell::Absent => is_partial = true,
                cell => member.write(cell, self.writes_nulls, out)?,
            }
            places.push(member_start..out.len());
        }
        for member in self.members.iter().take_while(|_| is_partial) {
            let slot = member.field.slot;
            if row.cells[slot] == Cell::Absent && row.before[slot] != Cell::Absent {
                member.write(row.before[slot], self.writes_nulls, out)?;
            }
        }
        enclose(start, *b"{}", out);
        Ok(())
    }

    fn write_old(&self, row: &Row<'_>, places: &[Range<usize>], out: &mut Vec<u8>) -> Result<(), String> {
        let without_old = out.len();
        out.extend_from_slice(b",\"old\":");
        let start = out.len();
        let mut differs = false;
        for (member, place) in self.members.iter().zip(places) {
            let (before, after) = (row.before[member.field.slot], row.cells[member.field.slot]);
            if before == after || before == Cell::Absent || after == Cell::Absent {
                continue;
            }
            let member_start = out.len();
            member.write(before, self.writes_nulls, out)?;
            // Other bytes may still print alike, as a geometry does under another SRID. The first byte is left out of
            // the comparison because it may have become the opening brace.
            if out[member_start..].get(1..) == out[place.clone()].get(1..) {
                out.truncate(member_start);
            } else {
                differs = true;
            }
        }
        if differs {
            enclose(start, *b"{}", out);
        } else {
            out.truncate(without_old);
        }
        Ok(())
    }
}

fn key_columns(key: &[Field], output: &Output) -> Vec<u8> {
    let mut text = member(&output.spell("primary_key_columns")).into_vec();
    let start = text.len();
    for field in key {
        text.push(b',');
        write_string(&field.name, &mut text);
    }
    enclose(start, *b"[]", &mut text);
    text
}

fn write_key_values(fields: &[Option<Field>], row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    let start = out.len();
    for field in fields {
        out.push(b',');
        match field.as_ref().and_then(|field| Some((field, field.bytes(row.value(field.slot))?))) {
            Some((field, bytes)) => field.codec.write(bytes, out).map_err(|error| field.unreadable(error))?,
            None => out.extend_from_slice(b"null"),
        }
    }
    enclose(start, *b"[]", out);
    Ok(())
}
