//! Turns MySQL's partial JSON updates into plain ones, so that no later stage need know of them.

use std::borrow::Cow;

use crate::binlog::{BinlogError, Cell, ImageLayout, RowShape, RowsEvent, RowsKind};
use crate::value::{ValueError, apply_json_diffs};

#[derive(Debug, thiserror::Error)]
pub(super) enum DiffError {
    #[error(transparent)]
    Binlog(#[from] BinlogError),
    #[error("a partial JSON update cannot be applied: {0}")]
    Value(#[from] ValueError),
    #[error(
        "a partial JSON update comes without the document that it changes. On the server, set binlog_row_image=FULL or \
         binlog_row_value_options=''"
    )]
    NoDocument,
}

/// A row of a partial update.
#[derive(Default)]
struct PartialRow<'a> {
    before: Vec<Cell<'a>>,
    after: Vec<Cell<'a>>,
    diff_columns: Vec<usize>,
}

impl<'a> PartialRow<'a> {
    fn read(&mut self, layout: &ImageLayout, shape: RowShape<'_>, images: &mut &'a [u8]) -> Result<(), BinlogError> {
        layout.read(shape.first, images, &mut self.before)?;
        self.diff_columns = layout.read_diff_columns(images)?;
        layout.read(shape.second.ok_or(BinlogError::Truncated)?, images, &mut self.after)
    }
}

pub(super) fn count_rows(layout: &ImageLayout, shape: RowShape<'_>, mut images: &[u8]) -> Result<u32, BinlogError> {
    let (mut row, mut count) = (PartialRow::default(), 0);
    while !images.is_empty() {
        row.read(layout, shape, &mut images)?;
        count += 1;
    }
    Ok(count)
}

pub(super) fn resolve(layout: &ImageLayout, rows: &RowsEvent<'_>) -> Result<RowsEvent<'static>, DiffError> {
    let shape = layout.row_shape(RowsKind::Update, &rows.content);
    let (bitmaps, mut images) = rows.content.split_at(rows.rows_start);
    let (mut row, mut content) = (PartialRow::default(), bitmaps.to_vec());
    while !images.is_empty() {
        row.read(layout, shape, &mut images)?;
        let mut documents = Vec::new();
        for &column in &row.diff_columns {
            let Cell::Value(diffs) = row.after[column] else { continue };
            let Cell::Value(before) = row.before[column] else { return Err(DiffError::NoDocument) };
            let mut document = Vec::new();
            apply_json_diffs(before, diffs, &mut document)?;
            documents.push((column, document));
        }
        let mut after = row.after.clone();
        documents.iter().for_each(|(column, document)| after[*column] = Cell::Value(document));
        layout.write(&row.before, &mut content);
        layout.write(&after, &mut content);
    }
    Ok(RowsEvent { content: Cow::Owned(content), has_json_diffs: false, ..*rows })
}
