//! The names of the state database's tables, which both their writer and the stream must know.

use crate::schema::{Schema, TableName};

pub const CHECKPOINTS: &str = "heaviside_checkpoints";
pub const FAILURES: &str = "heaviside_bootstrap_failures";
pub const SCHEMAS: &str = "heaviside_schemas";
pub const TABLES: &str = "heaviside_tables";

/// These two are Maxwell's, and interfaces that other programs use.
pub const HEARTBEATS: &str = "heartbeats";
pub const BOOTSTRAP: &str = "bootstrap";

/// Whether the table holds the state of a daemon. That of others is known by the tables beside it.
pub fn is_state(TableName { database, table }: &TableName, own_database: &str, schema: &Schema) -> bool {
    *database == schema.stored_database_name(own_database)
        || [CHECKPOINTS, FAILURES, SCHEMAS, TABLES].contains(&table.as_str())
        || ([HEARTBEATS, BOOTSTRAP].contains(&table.as_str()) && schema.entry(database, CHECKPOINTS).is_some())
}
