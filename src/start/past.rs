//! Works out the tables of a past position from those of the present.
//!
//! A table that no DDL has touched since is as it is now. One that has been touched is unknown until DDL creates it
//! anew, or until the last statement that touched it, from which on the captured definition holds.

use std::collections::BTreeMap;

use tracing::{info, warn};

use super::{Source, StartError, capture_present};
use crate::binlog::Position;
use crate::checkpoint::DeferredEdits;
use crate::schema::ddl::Statement;
use crate::schema::{DatabaseDefinition, Edit, Entry, Schema, TableName};
use crate::state::{Standing, Store};

/// Which definitions to read from the server again.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Table(TableName),
}

impl Scope {
    pub fn covers(&self, edit: &Edit, schema: &Schema) -> bool {
        match (self, edit) {
            (Self::All, _) => true,
            (Self::Table(wanted), Edit::Table { name, .. }) => schema.stored_name(wanted) == schema.stored_name(name),
            (Self::Table(_), Edit::Database { .. }) => false,
        }
    }
}

/// The present, and the DDL that led to it from some position.
pub(super) struct Interval {
    pub present: Schema,
    pub statements: Vec<(Statement, Position)>,
    /// The index of the last statement that touched each.
    pub tables: BTreeMap<TableName, usize>,
    pub databases: BTreeMap<String, usize>,
}

impl Interval {
    pub fn since(from: &Position, source: &mut Source<'_>, store: Option<&mut Store>) -> Result<Self, StartError> {
        let (present, until) = capture_present(source, store)?;
        info!("reading the binlog from {from} to the present, for the DDL in it");
        let (statements, _) = source.scan_ddl(from, Some(&until))?;
        let (mut tables, mut databases) = (BTreeMap::new(), BTreeMap::new());
        for (index, (statement, _)) in statements.iter().enumerate() {
            let touched = statement.touches();
            tables.extend(touched.tables.iter().map(|name| (present.stored_name(name), index)));
            for database in &touched.databases {
                let dropped = if touched.drops_tables { present.names_in(database) } else { Vec::new() };
                tables.extend(dropped.into_iter().map(|name| (name, index)));
                databases.insert(present.stored_database_name(database), index);
            }
        }
        Ok(Self { present, statements, tables, databases })
    }

    pub fn last_touch(&self, edit: &Edit) -> Option<usize> {
        match edit {
            Edit::Database { name, .. } => self.databases.get(name).copied(),
            Edit::Table { name, .. } => self.tables.get(name).copied(),
        }
    }

    /// What following the statements from `past` would still get wrong, each at the place from which it is right.
    pub fn deferred(&self, past: &Schema, scope: &Scope) -> Vec<DeferredEdits> {
        let mut followed = past.clone();
        self.statements.iter().for_each(|(statement, _)| drop(followed.follow(statement)));
        let mut by_statement = BTreeMap::<usize, Vec<Edit>>::new();
        for edit in followed.diff(&self.present).into_iter().filter(|edit| scope.covers(edit, past)) {
            if let Some(index) = self.last_touch(&edit) {
                by_statement.entry(index).or_default().push(edit);
            }
        }
        let deferred = by_statement.into_iter();
        deferred.map(|(index, edits)| DeferredEdits { from: self.statements[index].1.clone(), edits }).collect()
    }
}

/// The schema at `position`, as far as it can be known, and the definitions that hold only from later on.
pub(super) fn schema_at(
    position: &Position,
    source: &mut Source<'_>,
    store: Option<&mut Store>,
) -> Result<(Schema, Vec<DeferredEdits>), StartError> {
    let interval = Interval::since(position, source, store)?;
    let mut past = interval.present.clone();
    for name in interval.databases.keys() {
        past.apply(&Edit::Database { name: name.clone(), definition: Some(DatabaseDefinition::default()) });
    }
    for (name, &index) in &interval.tables {
        let reason =
            format!("DDL changed it after the start position, and it is known from {}", interval.statements[index].1);
        past.apply(&Edit::Table { name: name.clone(), entry: Some(Entry::Unknown { reason }) });
    }
    let deferred = interval.deferred(&past, &Scope::All);
    if let Some(last) = deferred.last() {
        warn!(
            "DDL has changed some tables since the start position. Their rows from before it can be read only with \
             binlog_row_metadata=FULL; all tables are known from {}",
            last.from
        );
    }
    Ok((past, deferred))
}

/// Reads definitions from the server again, and keeps the position and the history. Returns the edits that hold from
/// the checkpoint on; those of tables that DDL has touched since then are deferred.
pub fn recapture(
    scope: &Scope,
    standing: &mut Standing,
    source: &mut Source<'_>,
    store: Option<&mut Store>,
) -> Result<Vec<Edit>, StartError> {
    let interval = Interval::since(&standing.checkpoint.boundary.position, source, store)?;
    // A table that is gone now may still have rows ahead, so what is tracked of it stays.
    let holds_already = |edit: &Edit| {
        let is_removal = matches!(edit, Edit::Table { entry: None, .. } | Edit::Database { definition: None, .. });
        let is_dropped_later = is_removal && interval.databases.contains_key(database_of(edit));
        interval.last_touch(edit).is_none() && !is_dropped_later && scope.covers(edit, &standing.schema)
    };
    let edits: Vec<_> = standing.schema.diff(&interval.present).into_iter().filter(holds_already).collect();
    standing.correct(edits.clone());

    let mut deferred = standing.checkpoint.deferred.to_vec();
    for new in interval.deferred(&standing.schema, scope) {
        let place = deferred.partition_point(|old| new.from.has_reached(&old.from));
        deferred.insert(place, new);
    }
    standing.checkpoint.deferred = deferred.into();
    Ok(edits)
}

fn database_of(edit: &Edit) -> &str {
    let (Edit::Database { name, .. } | Edit::Table { name: TableName { database: name, .. }, .. }) = edit;
    name
}
