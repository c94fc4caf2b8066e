//! The options of the log.

use crate::config::declaration::{Group, Opt, declare};

declare! {
    "Log" {
        /// `text`, or `json` for one object a line, with `timestamp`, `level` and `message`.
        LOG_FORMAT: String = "log_format", shown_as("FORMAT"), default("text");
    }
}
