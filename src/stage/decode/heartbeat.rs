//! Finds a client's heartbeats among the rows.

use super::tables::layout_of;
use crate::binlog::{Cell, EventKind, ImageLayout, RowsEvent, RowsKind, TableMap};
use crate::charset::Charset;
use crate::state_tables::HEARTBEATS;
use crate::transaction::{Transaction, TransactionError};

const CLIENT_ID_SLOT: usize = 1;
const HEARTBEAT_SLOT: usize = 2;

/// The value that the first row of `rows` gives the heartbeat of `client_id`. We write one row at a time.
pub(super) fn read(layout: &ImageLayout, kind: RowsKind, rows: &RowsEvent<'_>, client_id: &str) -> Option<i64> {
    let shape = layout.row_shape(kind, &rows.content);
    let (mut images, mut cells) = (&rows.content[rows.rows_start..], Vec::new());
    layout.read(shape.first, &mut images, &mut cells).ok()?;
    let Cell::Value(client) = *cells.get(CLIENT_ID_SLOT)? else { return None };
    if let Some(after) = shape.second {
        layout.read(after, &mut images, &mut cells).ok()?;
    }
    let Cell::Value(value) = *cells.get(HEARTBEAT_SLOT)? else { return None };
    let is_ours = kind != RowsKind::Delete && Charset::Latin1.decode(client).eq_ignore_ascii_case(client_id);
    value.try_into().ok().filter(|_| is_ours).map(i64::from_le_bytes)
}

/// The heartbeat of `client_id` that `transaction` writes into `database`, if it does.
pub fn heartbeat_in(
    transaction: &Transaction,
    database: &str,
    client_id: &str,
) -> Result<Option<i64>, TransactionError> {
    let (mut table, mut found) = (None, None);
    transaction.events.try_for_each(|event| {
        match event.header.kind() {
            EventKind::TableMap => {
                if let Ok((id, description)) = TableMap::split_id(&event.body)
                    && TableMap::names(description) == Ok((database, HEARTBEATS))
                {
                    table = layout_of(description, transaction.server).map(|layout| (id, layout));
                }
            }
            EventKind::Rows(kind) => {
                if let Some((id, layout)) = &table
                    && let Some(rows) =
                        RowsEvent::parse(&event.as_event(), kind).ok().filter(|rows| rows.table_id == *id)
                {
                    found = read(layout, kind, &rows, client_id).or(found);
                }
            }
            _ => {}
        }
        Ok::<_, TransactionError>(())
    })?;
    Ok(found)
}
