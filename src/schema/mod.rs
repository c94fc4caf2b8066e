//! Databases, tables and columns, and the statements that change them. No I/O.

mod column;

pub use column::{Column, ColumnType};
