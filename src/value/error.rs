//! Why a value cannot be printed. No error holds any part of the value.

use crate::binlog::Storage;
use crate::schema::ColumnType;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("the binlog stores it as {storage:?}, but its tracked type is {kind:?}")]
    TypeMismatch { storage: Storage, kind: ColumnType },
    #[error("its bytes are not a valid {0}")]
    Malformed(&'static str),
}
