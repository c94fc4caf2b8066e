//! The tables in which Maxwell keeps its position and its schemas.

mod definition;
mod read;
mod write;

use serde::{Deserialize, Serialize};

pub use read::{Tables, Traces};
pub use write::Parcel;

use crate::binlog::FilePosition;

/// A row of `positions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The source's, or 0 in GTID mode.
    pub server_id: u32,
    /// Mostly the end of a rows event, and so inside a transaction.
    pub at: FilePosition,
    /// Means nothing in file mode.
    pub gtid_set: Option<String>,
}

/// What we know of the Maxwell that has our `client_id`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    /// Its positions when we last looked. A change means that it has run since.
    pub places: Vec<Place>,
    /// Its tables count from here on, and our checkpoint does not.
    pub is_handed_back: bool,
}

impl Handover {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn table_in(database: &str, table: &str) -> String {
    format!("{}.`{table}`", crate::source::quote_name(database))
}
