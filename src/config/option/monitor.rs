//! The options of metrics and the HTTP server.

use crate::config::declaration::{Group, declare};

declare! {}
