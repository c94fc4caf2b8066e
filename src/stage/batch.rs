//! What decode hands to filter, and filter to encode.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::plan::Plan;
use super::{Refusal, StageError};
use crate::binlog::{BinlogError, Cell, FilePosition, Gtid, RowShape, RowsKind, TransactionId};
use crate::checkpoint::Progress;
use crate::schema::{Change, TableName};

#[derive(Debug)]
pub struct RowBatch {
    /// Starts with an [`Item::Transaction`], unless it is empty.
    pub(super) items: Vec<Item>,
    /// The last transaction goes on in the next batch.
    pub(super) is_cut: bool,
    pub(super) progress: Progress,
    pub(super) size_bytes: usize,
}

impl RowBatch {
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

#[derive(Debug)]
pub(super) enum Item {
    /// Applies to the items up to the next one.
    Transaction(TransactionInfo),
    Rows(RowSpan),
    Ddl(Box<Ddl>),
    Truncate {
        name: Box<TableName>,
        timestamp: u32,
    },
}

#[derive(Debug)]
pub(super) struct TransactionInfo {
    pub start: FilePosition,
    /// The file of the events, where that is not the one of `start`.
    pub events_file: Option<Arc<str>>,
    pub gtid: Option<Gtid>,
    pub xid: Option<u64>,
    pub server_id: u32,
    pub thread_id: Option<u32>,
    /// `None` if the transaction goes on from the previous batch.
    pub first_xoffset: Option<u64>,
}

impl TransactionInfo {
    pub fn position_of(&self, offset: u64) -> FilePosition {
        FilePosition { file: self.events_file.as_ref().unwrap_or(&self.start.file).clone(), offset }
    }

    pub fn refuse(&self, offset: u64, cause: impl Display) -> StageError {
        let transaction = self.gtid.map_or_else(|| TransactionId::Start(self.start.clone()), TransactionId::Gtid);
        StageError::Refused(Box::new(Refusal { at: self.position_of(offset), transaction, cause: cause.to_string() }))
    }
}

/// Rows that follow each other in one event. They stay as the server wrote them until they are encoded.
#[derive(Clone, Debug)]
pub(super) struct RowSpan {
    pub plan: Arc<Plan>,
    pub kind: RowsKind,
    /// These updates end the life of system-versioned rows, and are sent as deletes.
    pub closes_rows: bool,
    /// The whole event's bitmaps and rows.
    pub content: Bytes,
    /// Where in `content` this span's rows are.
    pub rows: Range<usize>,
    pub row_count: u32,
    /// How many binlog rows of the transaction come before the first.
    pub first_row: u64,
    pub timestamp: u32,
    pub offset: u64,
    pub schema_id: u64,
    pub statement: Option<Bytes>,
    /// Set by the filter, like `has_commit`.
    pub first_xoffset: u64,
    /// The last row is the last that its transaction sends.
    pub has_commit: bool,
}

impl RowSpan {
    pub fn reader(&self) -> RowReader<'_> {
        let shape = self.plan.layout.row_shape(self.kind, &self.content);
        RowReader { plan: &self.plan, shape, rest: &self.content[self.rows.clone()] }
    }
}

pub(super) struct RowReader<'a> {
    plan: &'a Plan,
    shape: RowShape<'a>,
    pub rest: &'a [u8],
}

impl<'a> RowReader<'a> {
    #[inline]
    pub fn read(&mut self, row: &mut Row<'a>) -> Result<(), BinlogError> {
        let layout = &self.plan.layout;
        row.before.clear();
        if self.shape.second.is_some() {
            layout.read(self.shape.first, &mut self.rest, &mut row.before)?;
        }
        layout.read(self.shape.second.unwrap_or(self.shape.first), &mut self.rest, &mut row.cells)
    }
}

/// One row's values, by their place in the table map.
#[derive(Default)]
pub(super) struct Row<'a> {
    /// The inserted or deleted row, or an update's after image.
    pub cells: Vec<Cell<'a>>,
    /// Empty unless the row is an update.
    pub before: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    /// As `data` has it: a column that an update's after image leaves out has not changed.
    #[inline]
    pub fn value(&self, slot: usize) -> Cell<'a> {
        match self.cells[slot] {
            Cell::Absent => self.before.get(slot).copied().unwrap_or(Cell::Absent),
            cell => cell,
        }
    }

    /// Turns an update into the delete of the row as it was.
    pub fn forget_after_image(&mut self) {
        std::mem::swap(&mut self.cells, &mut self.before);
        self.before.clear();
    }
}

#[derive(Debug)]
pub(super) struct Ddl {
    pub change: Change,
    pub sql: Arc<str>,
    pub timestamp: u32,
    pub offset: u64,
    pub schema_id: u64,
}
