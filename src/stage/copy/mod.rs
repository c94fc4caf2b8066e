//! What it takes to weave copied rows into the stream, so that none overwrites a newer change.
//! `docs/bootstrap.md` has the argument.
//!
//! The copier makes one [`Offer`] at a time, and the decoder gives one [`Answer`] to each. The stretch of binlog between
//! two answers is a *window*.

mod keys;
mod window;

use std::sync::Arc;

use bytes::Bytes;
use crossbeam::channel::{Receiver, Sender};

pub(super) use keys::KeyReader;
pub(super) use window::{Touch, Window, revisit};

use super::shape::Shape;
use crate::binlog::{FilePosition, Position};
use crate::checkpoint::{CopyKey, Key, TableCopy};
use crate::schema::{Entry, TableName};

/// The decoder's side of its line to the copier.
pub struct Line {
    pub offers: Receiver<Offer>,
    pub answers: Sender<Answer>,
}

pub struct Offer {
    pub action: Action,
    /// The offer waits until the stream has read up to here.
    pub due: Option<FilePosition>,
    /// Afterwards the stream stands still until the next offer.
    pub holds_stream: bool,
    /// The `ts` of any messages.
    pub timestamp: u32,
}

pub enum Action {
    /// Opens a copy, or goes on with the one of this request that the checkpoint holds.
    Begin {
        request_id: u64,
        table: TableName,
        comment: Option<String>,
    },
    /// Names the key that the cursor goes by. With another than before, or none, the copy starts from the top.
    UseKey(CopyKey),
    Rows(Chunk),
    /// Closes the copy, unless keys have come up that must be read again.
    Finish,
    Cancel,
    Fail(String),
    /// Only ends the window.
    Nothing,
}

pub struct Chunk {
    pub shape: Arc<Shape>,
    /// As in an insert's rows event: a bitmap of columns, then the images.
    pub content: Bytes,
    pub row_count: usize,
    pub coverage: Coverage,
}

/// What a chunk's statement asked for.
pub enum Coverage {
    /// The rows after the cursor.
    Range {
        is_last: bool,
    },
    Keys(Vec<Key>),
}

#[derive(Clone)]
pub struct Answer {
    /// `None` once the copy is closed.
    pub copy: Option<Arc<TableCopy>>,
    /// The table as the stream now knows it.
    pub entry: Option<Entry>,
    /// Where the next window starts.
    pub position: Position,
    /// The stream may have passed changes to the table that `SELECT` does not show yet.
    pub may_be_unseen: bool,
    /// DDL touched the table in the window. A chunk that waited for the window's end was discarded.
    pub was_disturbed: bool,
}
