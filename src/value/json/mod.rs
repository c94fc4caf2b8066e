//! JSON columns: MySQL's binary form with its partial updates, and MariaDB's text.

mod binary;
mod diff;
mod path;
mod print;
#[cfg(test)]
mod tests;
mod text;

pub use diff::apply_json_diffs;
pub(super) use print::write_binary;
pub(super) use text::write_text;
