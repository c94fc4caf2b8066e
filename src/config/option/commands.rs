//! The options of the log and the commands `check` and `status`.

use crate::config::declaration::{Group, declare};

declare! {}
