//! Drops rows by their values, numbers those that are left, and marks the last of each transaction.

use super::batch::{Item, Row, RowBatch, RowSpan, TransactionInfo};
use super::plan::Field;
use super::rules::{ValueRule, Verdict};
use super::{Emit, Stage, StageError};
use crate::binlog::{Cell, RowsKind};

/// What decides about each row of one table.
#[derive(Debug)]
pub(super) struct RowRules {
    /// The verdict where no rule matches.
    includes: bool,
    /// The last rule first, since the last match wins.
    by_value: Vec<(Field, ValueRule)>,
    /// The slot in which MariaDB's system versioning tells current rows from history.
    row_end: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Dropped,
    Sent,
    SentAsDelete,
}

impl RowRules {
    pub fn new(verdict: Verdict, fields: &[Field], row_end: Option<usize>) -> Option<Self> {
        let (includes, rules) = match verdict {
            Verdict::Include => (true, Vec::new()),
            Verdict::Exclude => (false, Vec::new()),
            Verdict::ByValue { included, rules } => (included, rules),
        };
        let with_field =
            |rule: ValueRule| Some((fields.iter().find(|field| *field.name == rule.column)?.clone(), rule));
        let by_value: Vec<_> = rules.into_iter().rev().filter_map(with_field).collect();
        (!includes || !by_value.is_empty() || row_end.is_some()).then_some(Self { includes, by_value, row_end })
    }

    fn fate(&self, kind: RowsKind, row: &mut Row<'_>, text: &mut Vec<u8>) -> Result<Fate, String> {
        let mut fate = Fate::Sent;
        if let Some(slot) = self.row_end.filter(|&slot| !is_current(row.value(slot))) {
            if kind != RowsKind::Update || !is_current(row.before[slot]) {
                return Ok(Fate::Dropped);
            }
            row.forget_after_image();
            fate = Fate::SentAsDelete;
        }
        Ok(if self.includes(row, text)? { fate } else { Fate::Dropped })
    }

    fn includes(&self, row: &Row<'_>, text: &mut Vec<u8>) -> Result<bool, String> {
        for (field, rule) in &self.by_value {
            let cell = row.value(field.slot);
            let bytes = field.bytes(cell);
            if let Some(bytes) = bytes {
                text.clear();
                field.codec.write_text(bytes, text).map_err(|error| field.unreadable(error))?;
            }
            if cell != Cell::Absent && rule.matches(bytes.map(|_| text.as_slice())) {
                return Ok(rule.includes);
            }
        }
        Ok(self.includes)
    }
}

/// A current row ends at the greatest value of its type: a TIMESTAMP(6) in 2038 or, from MariaDB 11.5 on, in 2106, or
/// a transaction id.
fn is_current(row_end: Cell<'_>) -> bool {
    match row_end {
        Cell::Value(bytes) => matches!(bytes, [0x7f | 0xff, 0xff, 0xff, 0xff, 0x0f, 0x42, 0x3f]) || bytes == [0xff; 8],
        Cell::Absent | Cell::Null => true,
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    next_xoffset: u64,
    /// The last rows so far of a transaction that goes on. Whether they are its last of all is not known yet.
    held: Option<RowSpan>,
    text: Vec<u8>,
}

/// The items that a batch keeps.
struct Kept {
    items: Vec<Item>,
    /// Where the present transaction's own item and its last span are.
    transaction: usize,
    last_span: Option<usize>,
}

impl Kept {
    fn push_span(&mut self, span: RowSpan) {
        self.last_span = Some(self.items.len());
        self.items.push(Item::Rows(span));
    }

    fn mark_commit(&mut self) {
        if let Some(Item::Rows(span)) = self.last_span.take().map(|index| &mut self.items[index]) {
            span.has_commit = true;
        }
    }

    fn take_last_span(&mut self) -> Option<RowSpan> {
        let Item::Rows(span) = self.items.remove(self.last_span.take()?) else { return None };
        Some(span)
    }

    fn transaction(&self) -> &TransactionInfo {
        let Item::Transaction(info) = &self.items[self.transaction] else { unreachable!("rows follow a transaction") };
        info
    }
}

impl Stage for Filter {
    type Input = RowBatch;
    type Output = RowBatch;

    fn process(&mut self, mut batch: RowBatch, emit: Emit<'_, RowBatch>) -> Result<(), StageError> {
        let mut kept = Kept { items: Vec::with_capacity(batch.items.len() + 1), transaction: 0, last_span: None };
        for item in batch.items {
            match item {
                Item::Transaction(info) => self.enter(info, &mut kept),
                Item::Rows(span) if span.plan.rules.is_some() => self.sift(&span, &mut kept).map_err(|cause| {
                    kept.transaction().refuse(span.offset, format_args!("in {}, {cause}", span.plan.name))
                })?,
                Item::Rows(span) => self.keep(span, &mut kept),
                other => kept.items.push(other),
            }
        }
        match batch.progress.checkpoint.inside.as_mut().filter(|_| batch.is_cut) {
            Some(inside) => {
                self.held = kept.take_last_span();
                inside.next_xoffset = self.held.as_ref().map_or(self.next_xoffset, |span| span.first_xoffset);
                inside.rows_done = self.held.as_ref().map_or(inside.rows_done, |span| span.first_row);
            }
            None => kept.mark_commit(),
        }
        batch.items = kept.items;
        Ok(emit(batch)?)
    }
}

impl Filter {
    fn enter(&mut self, info: TransactionInfo, kept: &mut Kept) {
        kept.mark_commit();
        self.next_xoffset = info.first_xoffset.unwrap_or(self.next_xoffset);
        kept.transaction = kept.items.len();
        kept.items.push(Item::Transaction(info));
        if let Some(span) = self.held.take() {
            kept.push_span(span);
        }
    }

    fn keep(&mut self, mut span: RowSpan, kept: &mut Kept) {
        span.first_xoffset = self.next_xoffset;
        self.next_xoffset += u64::from(span.row_count);
        kept.push_span(span);
    }

    /// Splits `span` into runs of rows that share a fate, and keeps those that are sent.
    fn sift(&mut self, span: &RowSpan, kept: &mut Kept) -> Result<(), String> {
        let rules = span.plan.rules.as_ref().expect("only spans with rules are sifted");
        let (mut reader, mut row) = (span.reader(), Row::default());
        let mut run: Option<(Fate, RowSpan)> = None;
        for index in 0..span.row_count {
            let start = span.rows.end - reader.rest.len();
            reader.read(&mut row).map_err(|error| error.to_string())?;
            let end = span.rows.end - reader.rest.len();
            let fate = rules.fate(span.kind, &mut row, &mut self.text)?;
            if let Some((_, ended)) = run.take_if(|(run_fate, _)| *run_fate != fate) {
                self.keep(ended, kept);
            }
            match &mut run {
                Some((_, run)) => (run.rows.end, run.row_count) = (end, run.row_count + 1),
                None if fate == Fate::Dropped => {}
                None => {
                    let (first_row, closes_rows) = (span.first_row + u64::from(index), fate == Fate::SentAsDelete);
                    run = Some((
                        fate,
                        RowSpan { rows: start..end, row_count: 1, first_row, closes_rows, ..span.clone() },
                    ));
                }
            }
        }
        run.into_iter().for_each(|(_, ended)| self.keep(ended, kept));
        Ok(())
    }
}
