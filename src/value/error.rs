//! Why a value cannot be printed. No error holds any part of the value.

use super::NESTING_MAX;
use crate::binlog::Storage;
use crate::schema::ColumnType;

/// The caller names the table and the column, and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("the binlog stores it as {storage:?}, but its tracked type is {kind:?}")]
    TypeMismatch { storage: Storage, kind: ColumnType },
    #[error("it holds text, but its character set is not known")]
    UnknownCharset,
    #[error("it uses a member beyond the {known} of its tracked ENUM or SET definition")]
    UnknownMember { known: usize },
    #[error("its bytes are not a valid {0}")]
    Malformed(&'static str),
    #[error("it is nested more than {NESTING_MAX} levels deep")]
    TooDeep,
    #[error("it would be larger than 1 GiB, which is more than a server can send")]
    TooLarge,
    #[error("a partial JSON update does not fit the document before it")]
    DiffMismatch,
}
