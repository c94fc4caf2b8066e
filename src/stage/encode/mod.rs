//! Row bytes straight to JSON, with no allocation for a row or a value.

mod address;
mod envelope;
mod format;
mod settings;
mod statement;
mod text;

use std::ops::Range;
use std::sync::Arc;

pub(super) use format::RowFormat;
pub use settings::{Addressing, KeyFormat, Output, PartitionBy, Settings};

use self::envelope::Envelope;
use super::batch::{Item, Row, RowBatch, RowSpan, TransactionInfo};
use super::{Emit, Stage, StageError};
use crate::binlog::RowsKind;
use crate::checkpoint::Progress;
use crate::producer::{Message, MessageBatch, Placement, Route};

/// A piece leaves once it has this much, since JSON can be many times the size of its rows.
const PIECE_BYTES: usize = 512 * 1024;
/// Room for the message that crosses [`PIECE_BYTES`].
const SLACK_BYTES: usize = 16 * 1024;

/// Some or all of a batch's messages.
#[derive(Debug)]
pub struct Piece {
    pub messages: MessageBatch,
    /// On the batch's last piece.
    pub progress: Option<Progress>,
}

#[derive(Debug)]
pub struct Encoder {
    settings: Arc<Settings>,
    envelope: Envelope,
    out: MessageBatch,
    /// Scratch space.
    places: Vec<Range<usize>>,
    text: Vec<u8>,
}

impl Stage for Encoder {
    type Input = RowBatch;
    type Output = Piece;

    fn process(&mut self, batch: RowBatch, emit: Emit<'_, Piece>) -> Result<(), StageError> {
        // A very large row gets room for its base64 at once, since to grow the buffer would hold two copies.
        self.out.lines.reserve((batch.size_bytes * 3).min(PIECE_BYTES + SLACK_BYTES).max(batch.size_bytes * 3 / 2));
        let mut row = Row::default();
        let mut transaction = None;
        for item in &batch.items {
            match (item, transaction) {
                (Item::Transaction(info), _) => transaction = Some(info),
                (Item::Rows(span), Some(transaction)) => self.encode_span(transaction, span, &mut row, emit)?,
                (Item::Ddl(ddl), Some(transaction)) => {
                    statement::write_ddl(ddl, transaction, &self.settings, &mut self.out)
                }
                (Item::Truncate { name, timestamp }, _) => {
                    statement::write_truncate(name, *timestamp, &self.settings, &mut self.out);
                }
                (_, None) => unreachable!("a batch starts with a transaction"),
            }
        }
        // The reader's slabs are free again before the wait for the next stage.
        drop(batch.items);
        Ok(emit(Piece { messages: std::mem::take(&mut self.out), progress: Some(batch.progress) })?)
    }
}

impl Encoder {
    pub fn new(settings: Arc<Settings>) -> Self {
        let envelope = Envelope::new(&settings.output);
        Self { settings, envelope, out: MessageBatch::default(), places: Vec::new(), text: Vec::new() }
    }

    fn encode_span<'a>(
        &mut self,
        transaction: &TransactionInfo,
        span: &'a RowSpan,
        row: &mut Row<'a>,
        emit: Emit<'_, Piece>,
    ) -> Result<(), StageError> {
        let refuse = |cause| transaction.refuse(span.offset, format_args!("in {}, {cause}", span.plan.name));
        let kind = if span.closes_rows { RowsKind::Delete } else { span.kind };
        self.envelope.prepare(transaction, span, kind);
        let mut reader = span.reader();
        for index in 0..span.row_count {
            if self.out.size_bytes() >= PIECE_BYTES {
                emit(Piece { messages: std::mem::take(&mut self.out), progress: None })?;
                self.out.lines.reserve(PIECE_BYTES + SLACK_BYTES);
            }
            reader.read(row).map_err(|error| refuse(error.to_string()))?;
            if span.closes_rows {
                row.forget_after_image();
            }
            let is_commit = span.has_commit && index + 1 == span.row_count;
            let xoffset = (!is_commit).then_some(span.first_xoffset + u64::from(index));
            self.encode_row(transaction, &span.plan.format, kind, xoffset, row).map_err(refuse)?;
        }
        Ok(())
    }

    #[inline]
    fn encode_row(
        &mut self,
        transaction: &TransactionInfo,
        format: &RowFormat,
        kind: RowsKind,
        xoffset: Option<u64>,
        row: &Row<'_>,
    ) -> Result<(), String> {
        let MessageBatch { lines, extras, messages, routes } = &mut self.out;
        let start = lines.len();
        self.envelope.write(xoffset, lines);
        format.write(row, &mut self.places, lines)?;
        let value = start..lines.len();
        lines.push(b'\n');

        let Some(address) = &format.address else { return Ok(()) };
        let key_start = extras.len();
        address.write_key(row, extras)?;
        let key_end = extras.len();
        address.write_dead_letter(&format.opening, kind, row, extras)?;
        messages.push(Message {
            value,
            key: key_start..key_end,
            dead_letter: key_end..extras.len(),
            route: route_index(routes, address.route(kind)),
            placement: Placement::Hash(address.hash(row, transaction, &mut self.text)?),
        });
        Ok(())
    }
}

/// Looks only at the last few routes, so that a batch of many tables costs no search.
fn route_index(routes: &mut Vec<Arc<Route>>, route: &Arc<Route>) -> u32 {
    let recent = routes.iter().enumerate().rev().take(16).find(|(_, known)| Arc::ptr_eq(known, route));
    let index = recent.map(|(index, _)| index).unwrap_or_else(|| {
        routes.push(route.clone());
        routes.len() - 1
    });
    index as u32
}

fn type_name(kind: RowsKind) -> &'static str {
    match kind {
        RowsKind::Insert => "insert",
        RowsKind::Update => "update",
        RowsKind::Delete => "delete",
    }
}
