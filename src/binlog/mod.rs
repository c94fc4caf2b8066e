//! Bytes to borrowed events, row images, positions and GTID sets. No I/O.

mod storage;

pub use storage::{Storage, Width};

/// The two families of servers. They number events, GTIDs and some collations differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavor {
    MySql,
    MariaDb,
}
