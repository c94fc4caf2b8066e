//! Maxwell's table of bootstrap requests, and ours of the reasons why some failed.

use super::layout::Names;
use super::{Settings, StateError};
use crate::interrupt::Interrupt;
use crate::schema::TableName;
use crate::source::{Connection, Row, SourceError, quote_text};

#[derive(Clone, Debug)]
pub struct Request {
    pub id: u64,
    pub table: TableName,
    pub condition: Option<String>,
    pub comment: Option<String>,
}

#[derive(Debug)]
pub struct RequestStatus {
    pub rows: u64,
    /// As counted when the request was made, or 0.
    pub total_rows: u64,
    pub is_complete: bool,
    pub failure: Option<String>,
}

/// Needs no lease: anyone may ask for a copy. Only the daemon's checkpoint completes one.
pub struct Requests {
    connection: Connection,
    names: Names,
}

impl Requests {
    pub fn open(settings: &Settings, interrupt: &Interrupt) -> Result<Self, StateError> {
        Ok(Self {
            connection: Connection::open_interruptible(&settings.endpoint, interrupt)?,
            names: Names::new(settings),
        })
    }

    /// Those that were begun or scheduled come first.
    pub fn due(&mut self) -> Result<Vec<Request>, StateError> {
        let Names { bootstrap, client, .. } = &self.names;
        let rows = self.connection.query(&format!(
            "SELECT id, database_name, table_name, where_clause, comment FROM {bootstrap} \
             WHERE client_id = {client} AND is_complete = 0 AND (started_at IS NULL OR started_at <= NOW()) \
             ORDER BY started_at IS NULL, started_at, id"
        ))?;
        Ok(rows.iter().map(parse_request).collect::<Result<_, _>>()?)
    }

    /// False once its row is deleted, or marked complete by hand.
    pub fn is_pending(&mut self, id: u64) -> Result<bool, StateError> {
        Ok(self.status(id)?.is_some_and(|status| !status.is_complete))
    }

    pub fn status(&mut self, id: u64) -> Result<Option<RequestStatus>, StateError> {
        let Names { bootstrap, failures, .. } = &self.names;
        let rows = self.connection.query(&format!(
            "SELECT inserted_rows, total_rows, is_complete <> 0, cause FROM {bootstrap} \
             LEFT JOIN {failures} ON bootstrap_id = id WHERE id = {id}"
        ))?;
        Ok(rows.first().map(|row| parse_status(row, 0)).transpose()?)
    }

    /// At most `limit` of this client's requests: those that wait or run, oldest first, then the latest of the rest.
    pub fn latest(&mut self, limit: usize) -> Result<Vec<(Request, RequestStatus)>, StateError> {
        let Names { bootstrap, failures, client, .. } = &self.names;
        let rows = self.connection.query(&format!(
            "SELECT id, database_name, table_name, where_clause, comment, inserted_rows, total_rows, is_complete <> 0, \
             cause FROM {bootstrap} LEFT JOIN {failures} ON bootstrap_id = id WHERE client_id = {client} \
             ORDER BY is_complete <> 0, IF(is_complete, 0, id), id DESC LIMIT {limit}"
        ))?;
        rows.iter().map(|row| Ok((parse_request(row)?, parse_status(row, 5)?))).collect()
    }

    /// Returns the new request's id. The one in `request` is not used.
    pub fn add(&mut self, request: &Request, total_rows: u64) -> Result<u64, StateError> {
        self.connection.execute(&insert(&self.names, request, total_rows))?;
        Ok(self.connection.query_row("SELECT LAST_INSERT_ID()")?.parse(0)?)
    }

    /// False if there is no such request.
    pub fn remove(&mut self, id: u64) -> Result<bool, StateError> {
        Ok(self.connection.execute(&format!("DELETE FROM {} WHERE id = {id}", self.names.bootstrap))? > 0)
    }
}

pub(super) fn insert(names: &Names, request: &Request, total_rows: u64) -> String {
    let Request { table: TableName { database, table }, condition, comment, .. } = request;
    let texts = [Some(database), Some(table), condition.as_ref(), comment.as_ref()];
    let texts = texts.map(|text| text.map_or("NULL".into(), |text| quote_text(text))).join(", ");
    format!(
        "INSERT INTO {} (database_name, table_name, where_clause, comment, client_id, total_rows) \
         VALUES ({texts}, {}, {total_rows})",
        names.bootstrap, names.client
    )
}

fn parse_status(row: &Row, first: usize) -> Result<RequestStatus, SourceError> {
    let (is_complete, failure) = (row.text(first + 2)? == "1", row.optional_text(first + 3)?.map(Into::into));
    Ok(RequestStatus { rows: row.parse(first)?, total_rows: row.parse(first + 1)?, is_complete, failure })
}

fn parse_request(row: &Row) -> Result<Request, SourceError> {
    Ok(Request {
        id: row.parse(0)?,
        table: TableName::new(row.text(1)?, row.text(2)?),
        condition: row.optional_text(3)?.filter(|text| !text.trim().is_empty()).map(Into::into),
        comment: row.optional_text(4)?.map(Into::into),
    })
}
