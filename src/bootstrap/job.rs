//! Serves one request.

use std::time::Instant;

use tracing::{info, warn};

use super::chunks::{Reader, has_revisits_due, open_session};
use super::copier::POLL_INTERVAL;
use super::description::Description;
use super::pace::Pace;
use super::visibility::Method;
use super::{CopyError, Handles, Mode, Settings, check_condition};
use crate::binlog::{FilePosition, Position};
use crate::checkpoint::TableCopy;
use crate::schema::Entry;
use crate::source::{Connection, SourceError};
use crate::stage::copy::{Action, Answer, Chunk};
use crate::state::{Request, Requests};

/// A key that changes in every window could be read again for ever. After this many tries the stream stands still for
/// one read.
const REVISIT_TRIES: u32 = 3;

pub(super) struct Job<'a> {
    settings: &'a Settings,
    run: &'a Handles,
    request: &'a Request,
    requests: &'a mut Requests,
    last_poll: Instant,
    /// What the next read must show, if it might not.
    unseen: Option<Position>,
    is_stream_held: bool,
    revisit_tries: u32,
}

impl<'a> Job<'a> {
    pub fn new(settings: &'a Settings, run: &'a Handles, request: &'a Request, requests: &'a mut Requests) -> Self {
        let last_poll = Instant::now();
        Self { settings, run, request, requests, last_poll, unseen: None, is_stream_held: false, revisit_tries: 0 }
    }

    pub fn serve(mut self) -> Result<(), CopyError> {
        let Request { id, table, comment, .. } = self.request.clone();
        if !self.requests.is_pending(id)? {
            return self.offer(Action::Cancel, None, false).map(drop);
        }
        info!("bootstrap {id}: copying {table}");
        let mut source = self.connect()?;
        let mut answer = self.offer(Action::Begin { request_id: id, table, comment }, end(&mut source)?, false)?;
        while let Err(error) = self.copy(answer, &mut source) {
            let Some(cause) = error.refusal() else { return Err(error) };
            // The failure may have left the connection in the middle of a result.
            source = self.connect()?;
            answer = self.offer(Action::Nothing, end(&mut source)?, false)?;
            if !answer.was_disturbed {
                return self.offer(Action::Fail(cause), None, false).map(drop);
            }
        }
        Ok(())
    }

    /// Returns when the stream has closed the copy.
    fn copy(&mut self, mut answer: Answer, source: &mut Connection) -> Result<(), CopyError> {
        let condition = self.request.condition.as_deref();
        condition.map_or(Ok(()), check_condition).map_err(CopyError::Refused)?;
        let mut pace = Pace::new(self.settings.chunk_bytes, self.settings.rows_per_second);
        while answer.copy.is_some() {
            let method = Method::choose(&answer.position, self.settings, source)?;
            self.wait_until_seen(method, source)?;
            let description = self.describe(&answer, source)?;
            answer = self.offer(Action::UseKey(description.copy_key.clone()), end(source)?, false)?;
            let mut reader = Reader { connection: source, description: &description, condition, pace: &mut pace };
            while let Some(copy) = answer.copy.as_deref().filter(|_| !answer.was_disturbed) {
                answer = self.step(copy, method, &mut reader)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, copy: &TableCopy, method: Method, reader: &mut Reader<'_>) -> Result<Answer, CopyError> {
        if self.is_cancelled()? {
            return self.offer(Action::Cancel, None, false);
        }
        if copy.has_read_all && copy.revisits.is_empty() {
            return self.offer(Action::Finish, end(reader.connection)?, false);
        }
        let is_sync = self.settings.mode == Mode::Sync && !copy.has_read_all;
        let holds_stream = is_sync || (has_revisits_due(copy) && self.revisit_tries >= REVISIT_TRIES);
        if holds_stream != self.is_stream_held {
            return self.offer(Action::Nothing, end(reader.connection)?, holds_stream);
        }
        self.wait_until_seen(method, reader.connection)?;
        if copy.key.columns.is_empty() {
            return self.copy_keyless(reader);
        }
        self.revisit_tries = if has_revisits_due(copy) && !holds_stream { self.revisit_tries + 1 } else { 0 };
        let locks_rows = method == Method::RowLocks;
        if holds_stream {
            reader.pin()?;
            let chunk = reader.read_keyed(copy, locks_rows)?;
            reader.unpin()?;
            return self.offer_chunk(chunk, None, is_sync, reader.pace);
        }
        let chunk = reader.read_keyed(copy, locks_rows)?;
        // Whatever the read has seen is in the binlog by now.
        self.offer_chunk(chunk, end(reader.connection)?, false, reader.pace)
    }

    fn wait_until_seen(&mut self, method: Method, source: &mut Connection) -> Result<(), CopyError> {
        self.unseen.take().map_or(Ok(()), |position| method.wait_for(&position, source, &self.run.beat, &self.run.halt))
    }

    fn describe(&self, answer: &Answer, source: &mut Connection) -> Result<Description, CopyError> {
        let name = &self.request.table;
        match &answer.entry {
            Some(Entry::Table(table)) if !table.sequence => Description::read(table, source),
            Some(other) => Err(CopyError::Refused(format!("{name} cannot be copied, since it is {other}"))),
            None => Err(CopyError::Refused(format!("there is no table {name}"))),
        }
    }

    fn copy_keyless(&mut self, reader: &mut Reader<'_>) -> Result<Answer, CopyError> {
        warn!(
            "{} has no primary key or NOT NULL unique key that a cursor can follow. It is read in one statement, a restart begins \
             it again, and rows that change meanwhile may come twice or stale",
            self.request.table
        );
        let mut last = None;
        reader.pin()?;
        reader.read_keyless(|chunk, pace| {
            let is_cancelled = self.is_cancelled()?;
            let answer = if is_cancelled {
                self.offer(Action::Cancel, None, false)
            } else {
                self.offer_chunk(chunk, None, self.is_stream_held, pace)
            };
            // Only an error ends the statement early. With the copy closed, it fails nothing.
            last.insert(answer?).copy.as_ref().map(drop).ok_or_else(|| CopyError::Refused("the copy has ended".into()))
        })?;
        reader.unpin()?;
        Ok(last.expect("even an empty table gives a last chunk"))
    }

    fn offer_chunk(
        &mut self,
        chunk: Chunk,
        due: Option<FilePosition>,
        holds_stream: bool,
        pace: &mut Pace,
    ) -> Result<Answer, CopyError> {
        let rest = pace.after(chunk.row_count, chunk.content.len());
        let answer = self.offer(Action::Rows(chunk), due, holds_stream)?;
        if self.run.halt.wait(rest) { Err(CopyError::Halted) } else { Ok(answer) }
    }

    fn offer(&mut self, action: Action, due: Option<FilePosition>, holds_stream: bool) -> Result<Answer, CopyError> {
        let answer = self.run.offer(action, due, holds_stream)?;
        self.is_stream_held = holds_stream;
        if answer.may_be_unseen {
            self.unseen = Some(answer.position.clone());
        }
        Ok(answer)
    }

    fn is_cancelled(&mut self) -> Result<bool, CopyError> {
        if self.last_poll.elapsed() < POLL_INTERVAL {
            return Ok(false);
        }
        self.last_poll = Instant::now();
        Ok(!self.requests.is_pending(self.request.id)?)
    }

    fn connect(&self) -> Result<Connection, CopyError> {
        let mut connection = open_session(&self.settings.source, &self.run.halt)?;
        if connection.variables()?.identity() != self.run.source {
            return Err(SourceError::Unexpected("it is another server than the one being streamed".into()).into());
        }
        Ok(connection)
    }
}

/// Makes an offer wait until the stream has read all that the binlog holds now.
fn end(source: &mut Connection) -> Result<Option<FilePosition>, SourceError> {
    Ok(Some(source.binlog_status()?.end))
}
