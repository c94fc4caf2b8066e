//! What is checked once, before the first run.

use tracing::{debug, warn};

use super::{DaemonError, RunSettings, StreamSettings};
use crate::interrupt::Interrupt;
use crate::schema::Schema;
use crate::source::{Connection, cascading_tables, check_select, check_source};
use crate::stage::rules::Verdict;
use crate::state::prepare_database;

const LISTED_TABLES_MAX: usize = 20;

/// Fails with everything that is wrong, not only the first.
pub(super) fn check(settings: &StreamSettings, run: &RunSettings, stop: &Interrupt) -> Result<(), DaemonError> {
    let start = &settings.start;
    let mut problems = check_source(&start.source, start.gtid_mode, stop)?;
    let mut schema_server = Connection::open_interruptible(&start.schema_server, stop)?;
    problems.extend(check_select(&mut schema_server, &start.state.database)?);
    if !settings.replay {
        problems.extend(prepare_database(&start.state)?);
    }
    if !problems.is_empty() {
        return Err(DaemonError::Checks(problems));
    }
    // With many tables this takes a while, and nothing need wait for it.
    let run = run.clone();
    std::thread::Builder::new().name("preflight".into()).spawn(move || warn_of_cascades(&mut schema_server, &run))?;
    Ok(())
}

/// A pattern with a slip in it would publish the column that it was meant to hide.
pub fn warn_of_idle_patterns(schema: &Schema, settings: &RunSettings) {
    let output = &settings.pipeline.encode.output;
    let excluding = output.excluded_columns.0.iter().map(|pattern| ("exclude_columns", pattern));
    let mut idle: Vec<_> =
        excluding.chain(output.masks.0.iter().map(|(pattern, _)| ("mask_columns", pattern))).collect();
    for table in schema.entries().filter_map(|(_, entry)| entry.table()) {
        idle.retain(|(_, pattern)| !table.columns.iter().any(|column| pattern.matches(&table.name, &column.name)));
    }
    for (option, pattern) in idle {
        warn!("{} in {option} matches no column that exists now. Names are case-sensitive", pattern.text);
    }
}

pub fn warn_of_cascades(connection: &mut Connection, settings: &RunSettings) {
    let mut tables = match cascading_tables(connection) {
        Ok(tables) => tables,
        Err(error) => return debug!("cannot list the foreign keys: {error}"),
    };
    tables.retain(|(database, table)| !matches!(settings.decode.rules.verdict(database, table), Verdict::Exclude));
    if !tables.is_empty() {
        let names: Vec<_> = tables.iter().take(LISTED_TABLES_MAX).map(|(db, table)| format!("{db}.{table}")).collect();
        let more = if tables.len() > names.len() {
            format!(" and {} more", tables.len() - names.len())
        } else {
            String::new()
        };
        warn!(
            "the server logs no rows for what a foreign key's cascade changes, so no message will show that in {}{more}",
            names.join(", ")
        );
    }
}
