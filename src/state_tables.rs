//! The names of the state database's tables, which both their writer and the stream must know.

pub const CHECKPOINTS: &str = "heaviside_checkpoints";
pub const SCHEMAS: &str = "heaviside_schemas";
pub const TABLES: &str = "heaviside_tables";

/// These two are Maxwell's, and interfaces that other programs use.
pub const HEARTBEATS: &str = "heartbeats";
pub const BOOTSTRAP: &str = "bootstrap";
