//! Takes the copier's offers at the right places of the stream.

use std::sync::Arc;

use tracing::{info, warn};

use super::Settings;
use super::outbox::Outbox;
use crate::binlog::{FilePosition, RowsKind};
use crate::checkpoint::{CopyKey, Key, TableCopy};
use crate::schema::{Schema, Table, TableName};
use crate::stage::batch::{MessageType, Row, RowSpan};
use crate::stage::copy::{Action, Answer, Chunk, Coverage, KeyReader, Line, Offer, Touch, Window, revisit};
use crate::stage::plan::Plan;
use crate::stage::rules::Verdict;
use crate::stage::shape::Shape;
use crate::stage::{Emit, Halted, RowBatch};

pub(super) struct Weaver {
    settings: Arc<Settings>,
    /// `None` where nobody copies. A copy in the checkpoint is still watched, for whoever goes on with it.
    pub line: Option<Line>,
    waiting: Option<Offer>,
    window: Window,
    /// The plan of the last chunk.
    plan: Option<Arc<Plan>>,
}

/// The messages that one offer gives.
struct Spans<'a> {
    list: Vec<RowSpan>,
    outbox: &'a mut Outbox,
    timestamp: u32,
}

impl Weaver {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, line: None, waiting: None, window: Window::default(), plan: None }
    }

    /// Is shown every span that the stream decodes, also those that an earlier run has sent.
    #[inline]
    pub fn watch_rows(&mut self, span: &RowSpan, outbox: &mut Outbox) {
        if let Some(copy) = outbox.copy().as_mut().filter(|copy| copy.table == span.plan.name) {
            self.window.watch(copy, span, span.plan.rules.is_none() && !self.settings.feeds_script);
        }
    }

    pub fn watch_ddl(&mut self, mut tables: impl Iterator<Item = TableName>, outbox: &mut Outbox) {
        self.window.has_ddl |= outbox.copy().as_ref().is_some_and(|copy| tables.any(|name| name == copy.table));
    }

    /// Takes the offers that are due, now that the stream has read up to `reached`.
    pub fn weave(
        &mut self,
        reached: &FilePosition,
        schema: &Schema,
        outbox: &mut Outbox,
        emit: Emit<'_, RowBatch>,
    ) -> Result<(), Halted> {
        let mut is_held = false;
        while let Some(offer) = self.next_offer(is_held) {
            if offer.due.as_ref().is_some_and(|due| due > reached) {
                self.waiting = Some(offer);
                break;
            }
            is_held = offer.holds_stream;
            let answer = self.take(offer, schema, outbox);
            // Answered first, so that the next chunk is read while this one is encoded.
            self.line.iter().for_each(|line| _ = line.answers.send(answer.clone()));
            outbox.flush(emit)?;
        }
        Ok(())
    }

    fn next_offer(&mut self, is_held: bool) -> Option<Offer> {
        let offers = &self.line.as_ref()?.offers;
        self.waiting.take().or_else(|| if is_held { offers.recv().ok() } else { offers.try_recv().ok() })
    }

    fn take(&mut self, offer: Offer, schema: &Schema, outbox: &mut Outbox) -> Answer {
        let entry_of = |copy: &Option<Arc<TableCopy>>| {
            copy.as_ref().and_then(|copy| schema.entry(&copy.table.database, &copy.table.table)).cloned()
        };
        let mut window = std::mem::take(&mut self.window);
        window.has_ddl |= window.entry != entry_of(outbox.copy());
        let is_new = matches!(offer.action, Action::Begin { .. } | Action::UseKey(_));

        let mut spans = Spans { list: Vec::new(), outbox, timestamp: offer.timestamp };
        let origin = spans.outbox.copy().clone();
        if let Err(cause) = self.act(offer, &window, schema, &mut spans) {
            spans.list.clear();
            close(spans.outbox, Some(cause));
        }
        let Spans { list, outbox, .. } = spans;
        if let Some(copy) = origin.filter(|_| !list.is_empty()) {
            outbox.push_copied(&copy, list);
        }
        self.window.entry = entry_of(outbox.copy());
        Answer {
            copy: outbox.copy().clone(),
            entry: self.window.entry.clone(),
            position: outbox.position().clone(),
            may_be_unseen: is_new || window.has_rows || window.has_ddl,
            was_disturbed: window.has_ddl,
        }
    }

    fn act(&mut self, offer: Offer, window: &Window, schema: &Schema, spans: &mut Spans<'_>) -> Result<(), String> {
        let Offer { action, due, holds_stream, .. } = offer;
        if let Action::Begin { request_id, table, comment } = action {
            if spans.outbox.copy().as_ref().is_none_or(|copy| copy.request_id != request_id) {
                *spans.outbox.change_copy() =
                    Some(Arc::new(TableCopy::new(request_id, schema.stored_name(&table), comment)));
            }
            return Ok(());
        }
        let Some(mut copy) = spans.outbox.copy().clone() else { return Ok(()) };
        match action {
            Action::UseKey(key) => use_key(&mut copy, key),
            // A chunk that was not read while the stream went on needs no window.
            Action::Rows(_) if due.is_some() && (window.has_ddl || window.is_incomplete) => {}
            Action::Rows(chunk) => {
                self.add_chunk(&chunk, due.is_some().then_some(window), &mut copy, spans)?;
                if holds_stream && copy.has_read_all {
                    self.complete(&mut copy, spans)?;
                }
            }
            Action::Finish if !copy.has_read_all || !copy.revisits.is_empty() => {}
            Action::Finish | Action::Cancel => {
                self.complete(&mut copy, spans)?;
                close(spans.outbox, None);
                return Ok(());
            }
            Action::Fail(cause) => return Err(cause),
            Action::Begin { .. } | Action::Nothing => return Ok(()),
        }
        if due.is_some() && copy.has_read_all {
            Arc::make_mut(&mut copy).is_settled = true;
        }
        *spans.outbox.change_copy() = Some(copy);
        Ok(())
    }

    fn add_chunk(
        &mut self,
        chunk: &Chunk,
        window: Option<&Window>,
        copy: &mut Arc<TableCopy>,
        spans: &mut Spans<'_>,
    ) -> Result<(), String> {
        let plan = self.plan_for(&chunk.shape)?;
        let state = Arc::make_mut(copy);
        state.is_settled = false;
        if !std::mem::replace(&mut state.has_started, true) {
            spans.push_marker(plan.clone(), MessageType::BootstrapStart);
        }
        let touch_of = |key: &Key| window.and_then(|window| window.touched.get(key)).copied();
        if let Coverage::Keys(keys) = &chunk.coverage {
            keys.iter()
                .filter(|key| touch_of(key) != Some(Touch::Untold))
                .for_each(|key| _ = state.revisits.remove(key));
        }

        let whole = spans.span(plan, MessageType::BootstrapInsert, chunk.content.clone(), chunk.row_count as u32);
        let keys = KeyReader::new(&chunk.shape, &state.key.columns).ok_or("its key cannot be read")?;
        let key_of = |row: &Row<'_>| keys.read(|slot| row.value(slot)).ok_or("a row has no value in its key");
        let touched = window.map(|window| &window.touched).filter(|touched| !touched.is_empty());
        let (mut reader, mut row, mut untold) = (whole.reader(), Row::default(), Vec::new());
        let mut is_in_run = false;
        for index in 0..whole.row_count {
            let start = reader.offset();
            reader.read(&mut row).map_err(|error| error.to_string())?;
            let touch =
                touched.map(|touched| key_of(&row).map(|key| touched.get_key_value(&key))).transpose()?.flatten();
            match (touch, spans.list.last_mut()) {
                (Some((key, Touch::Untold)), _) => untold.push(key.clone()),
                (Some((_, Touch::Told)), _) => {}
                (None, Some(run)) if is_in_run => run.extend_to(reader.offset()),
                (None, _) => spans.list.push(whole.row(index, start..reader.offset())),
            }
            is_in_run = touch.is_none();
            state.rows += u64::from(is_in_run);
        }
        if let Coverage::Range { is_last } = chunk.coverage {
            state.has_read_all = is_last;
            if whole.row_count > 0 {
                state.after = Some(key_of(&row)?);
            }
        }
        untold.into_iter().for_each(|key| _ = revisit(copy, key));
        Ok(())
    }

    /// The last message names no key, as in Maxwell, so its table is one with no columns.
    fn complete(&self, copy: &mut Arc<TableCopy>, spans: &mut Spans<'_>) -> Result<(), String> {
        if copy.has_started && !std::mem::replace(&mut Arc::make_mut(copy).has_completed, true) {
            let table = Arc::new(Table::new(copy.table.clone(), Vec::new()));
            let shape = Arc::new(Shape { table, healed: false, slots: Vec::new(), row_end: None });
            let plan = Plan::new(&shape, Verdict::Include, &self.settings.encode)?;
            spans.push_marker(Arc::new(plan), MessageType::BootstrapComplete);
        }
        Ok(())
    }

    fn plan_for(&mut self, shape: &Arc<Shape>) -> Result<Arc<Plan>, String> {
        if let Some(plan) =
            self.plan.as_ref().filter(|plan| plan.shape.as_ref().is_some_and(|it| Arc::ptr_eq(it, shape)))
        {
            return Ok(plan.clone());
        }
        let name = &shape.table.name;
        let verdict = match self.settings.rules.verdict(&name.database, &name.table) {
            // To ask for a table overrides its exclusion, but says nothing of the rows that a rule withholds.
            Verdict::Exclude => Verdict::Include,
            verdict => verdict,
        };
        Ok(self.plan.insert(Arc::new(Plan::new(shape, verdict, &self.settings.encode)?)).clone())
    }
}

impl Spans<'_> {
    fn span(&self, plan: Arc<Plan>, message_type: MessageType, content: bytes::Bytes, row_count: u32) -> RowSpan {
        RowSpan {
            rows: plan.layout.column_count().div_ceil(8)..content.len(),
            plan,
            kind: RowsKind::Insert,
            message_type,
            closes_rows: false,
            content,
            row_count,
            first_row: 0,
            first_sequence: self.outbox.copy_sequence(),
            timestamp: self.timestamp,
            offset: 0,
            end_offset: 0,
            schema_id: self.outbox.schema_id(),
            statement: None,
            first_xoffset: 0,
            has_commit: false,
        }
    }

    /// A marker is a row whose image has no column.
    fn push_marker(&mut self, plan: Arc<Plan>, message_type: MessageType) {
        let no_columns = vec![0; plan.layout.column_count().div_ceil(8)].into();
        self.list.push(self.span(plan, message_type, no_columns, 1));
    }
}

/// A cursor means nothing under another key, and a table with no key has none to go on from.
fn use_key(copy: &mut Arc<TableCopy>, key: CopyKey) {
    if key != copy.key || (key.columns.is_empty() && !copy.has_read_all) {
        let anew = TableCopy::new(copy.request_id, copy.table.clone(), copy.comment.clone());
        *copy = Arc::new(TableCopy { key, ..anew });
    }
}

fn close(outbox: &mut Outbox, failure: Option<String>) {
    if let Some(TableCopy { request_id, table, rows, .. }) = outbox.copy().as_deref() {
        match &failure {
            Some(cause) => warn!("bootstrap {request_id} of {table} failed: {cause}"),
            None => info!("bootstrap {request_id}: {rows} rows of {table} are read"),
        }
    }
    outbox.close_copy(failure);
}
