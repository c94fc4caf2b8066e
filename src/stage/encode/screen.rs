//! Applies `exclude_columns` and `mask_columns` to the fields of one table.

use std::cell::LazyCell;

use super::Output;
use crate::schema::TableName;
use crate::stage::plan::Field;
use crate::stage::rules::Mask;

impl Output {
    /// A statement on any table may compare a hidden column with a value, as in `… SELECT … WHERE pin = 1234`.
    pub fn may_hide_column_of(&self, statement: &[u8]) -> bool {
        let mut hidden = self.excluded_columns.0.iter().chain(self.masks.0.iter().map(|(column, _)| column));
        let sql = LazyCell::new(|| String::from_utf8_lossy(statement));
        hidden.any(|column| column.may_be_named_in(&sql))
    }
}

pub(super) struct Screen<'a> {
    pub table: &'a TableName,
    pub output: &'a Output,
}

impl Screen<'_> {
    /// `None` for an excluded column.
    pub fn show(&self, field: &Field) -> Option<Field> {
        let masked = || self.output.masks.find(self.table, &field.name).into_iter().fold(field.clone(), Field::masked);
        (!self.is_excluded(field)).then(masked)
    }

    fn is_excluded(&self, field: &Field) -> bool {
        self.output.excluded_columns.matches(self.table, &field.name)
    }

    pub fn hides(&self, field: &Field) -> bool {
        self.is_excluded(field) || self.output.masks.find(self.table, &field.name).is_some()
    }

    /// Whether different values still look different.
    pub fn keeps_apart(&self, field: &Field) -> bool {
        let mask = self.output.masks.find(self.table, &field.name);
        !self.is_excluded(field) && matches!(mask, None | Some(Mask::Hash(_)))
    }

    /// The key's columns as a record key shows them.
    pub fn record_key(&self, key: &[Field]) -> Result<Vec<Field>, String> {
        let show = |field: &Field| {
            self.show(field).filter(|_| self.keeps_apart(field)).ok_or_else(|| {
                format!(
                    "`{}` is a key column of {}. A record's key must not show it, and must stay unique, so it cannot be \
                     excluded or masked but by a hash. Give it `=hash` in mask_columns, or exclude the table",
                    field.name, self.table
                )
            })
        };
        key.iter().map(show).collect()
    }
}
