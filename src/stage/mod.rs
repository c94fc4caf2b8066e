//! The stages that a row passes: batch in, batch out. No threads, sockets or clocks.

pub mod ddl_message;
pub mod partition;
pub mod rules;
pub mod shape;
