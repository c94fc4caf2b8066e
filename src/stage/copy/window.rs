//! What the stream has done to the table being copied since the last answer.

use std::collections::HashMap;
use std::sync::Arc;

use super::keys::KeyReader;
use crate::binlog::{Cell, RowsKind};
use crate::checkpoint::{Key, TableCopy};
use crate::schema::Entry;
use crate::stage::batch::{Row, RowSpan};

/// A window with more changed keys than this is given up, and its chunk is read again.
const TOUCHED_MAX: usize = 200_000;
/// Each is in the checkpoint. With more than this, to start the copy again is cheaper.
const REVISITS_MAX: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stage) enum Touch {
    /// The consumer has been told the row's whole new state, or that it is gone.
    Told,
    /// It changed, but the image was partial, or a rule or a script may have hidden it.
    Untold,
}

#[derive(Default)]
pub(in crate::stage) struct Window {
    /// The table when the window opened.
    pub entry: Option<Entry>,
    pub has_ddl: bool,
    pub has_rows: bool,
    /// Not all changed keys are known, so the window's chunk is of no use.
    pub is_incomplete: bool,
    pub touched: HashMap<Key, Touch>,
}

impl Window {
    /// Notes the rows of one event. `is_sent` says that every row of this table reaches the consumer as it is.
    pub fn watch(&mut self, copy: &mut Arc<TableCopy>, span: &RowSpan, is_sent: bool) {
        self.has_rows = true;
        let shape = span.plan.shape.as_deref().filter(|_| !copy.key.columns.is_empty());
        // Where the key's columns are gone, DDL has voided the window.
        let Some(keys) = shape.and_then(|shape| KeyReader::new(shape, &copy.key.columns)) else { return };
        let (mut reader, mut row, kind) = (span.reader(), Row::default(), span.kind);
        for _ in 0..span.row_count {
            reader.read(&mut row).expect("the rows were counted");
            let is_whole = kind == RowsKind::Delete || (0..row.cells.len()).all(|slot| row.value(slot) != Cell::Absent);
            let touch = if is_sent && is_whole { Touch::Told } else { Touch::Untold };
            if self.is_incomplete && touch == Touch::Told {
                continue;
            }
            let key = keys.read(|slot| row.value(slot));
            let old_key = (kind == RowsKind::Update).then(|| keys.read(|slot| row.before[slot]));
            if let Some(old_key) = old_key.filter(|old_key| *old_key != key) {
                // The row may have left what is still to be copied for what is copied already.
                let was_copied = copy.is_settled && old_key.as_ref().is_some_and(|old| !copy.revisits.contains(old));
                if let Some(key) = key.clone().filter(|_| touch == Touch::Untold && !was_copied) {
                    // The chunk that is being read starts at a cursor that no longer counts.
                    self.is_incomplete |= revisit(copy, key) == Revisit::AllAgain;
                }
                self.touch(old_key, if is_sent { Touch::Told } else { Touch::Untold });
            }
            self.touch(key, touch);
        }
    }

    fn touch(&mut self, key: Option<Key>, touch: Touch) {
        match key.filter(|_| !self.is_incomplete && self.touched.len() < TOUCHED_MAX) {
            Some(key) => drop(self.touched.insert(key, touch)),
            None => (self.is_incomplete, self.touched) = (true, HashMap::new()),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::stage) enum Revisit {
    Noted,
    AllAgain,
}

/// Has `key` read again, or the whole table if too many keys wait.
pub(in crate::stage) fn revisit(copy: &mut Arc<TableCopy>, key: Key) -> Revisit {
    let copy = Arc::make_mut(copy);
    copy.revisits.insert(key);
    if copy.revisits.len() <= REVISITS_MAX {
        return Revisit::Noted;
    }
    copy.rewind();
    Revisit::AllAgain
}
