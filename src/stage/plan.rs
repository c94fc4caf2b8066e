//! Everything about a table's rows that can be worked out before the first one.

use super::encode::{self, RowFormat};
use super::filter::RowRules;
use super::rules::Verdict;
use super::shape::Shape;
use crate::binlog::{Cell, ImageLayout};
use crate::schema::{Column, TableName};
use crate::value::{Codec, ValueError};

/// Built once for each version of a captured table.
#[derive(Debug)]
pub(super) struct Plan {
    pub name: TableName,
    pub layout: ImageLayout,
    /// `None` if every row is sent.
    pub rules: Option<RowRules>,
    pub format: RowFormat,
}

/// A column, with where to find its values and how to print them.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: Box<str>,
    /// Its place in the table map.
    pub slot: usize,
    pub codec: Codec,
    zero_date_is_null: bool,
}

impl Plan {
    pub fn new(shape: &Shape, verdict: Verdict, settings: &encode::Settings) -> Result<Self, String> {
        let table = &shape.table;
        let mut fields: Vec<Option<Field>> = vec![None; table.columns.len()];
        for (slot, place) in shape.slots.iter().enumerate() {
            let Some(index) = place.column else { continue };
            let column @ Column { name, .. } = &table.columns[index];
            let codec = Codec::new(place.storage, column)
                .map_err(|error| format!("cannot read the column `{name}` of {}: {error}", table.name))?;
            let zero_date_is_null = settings.output.null_zerodates;
            fields[index] = Some(Field { name: name.as_str().into(), slot, codec, zero_date_is_null });
        }
        let key: Vec<Field> = table.primary_key.iter().filter_map(|&index| fields[index].clone()).collect();
        let fields: Vec<Field> = fields.into_iter().flatten().collect();
        let storages: Vec<_> = shape.slots.iter().map(|place| place.storage).collect();
        Ok(Self {
            name: table.name.clone(),
            layout: ImageLayout::new(&storages),
            rules: RowRules::new(verdict, &fields, shape.row_end),
            format: RowFormat::new(&table.name, &fields, &key, settings)?,
        })
    }
}

impl Field {
    /// The bytes of `cell`, unless it is printed as null or not at all.
    #[inline]
    pub fn bytes<'a>(&self, cell: Cell<'a>) -> Option<&'a [u8]> {
        match cell {
            Cell::Value(bytes) if !(self.zero_date_is_null && self.codec.is_zero_date(bytes)) => Some(bytes),
            _ => None,
        }
    }

    #[cold]
    pub fn unreadable(&self, error: ValueError) -> String {
        format!("the column `{}` has a value that cannot be read: {error}", self.name)
    }
}
