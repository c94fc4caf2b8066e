//! The options of exactly-once delivery and standby nodes.

use crate::config::declaration::{Group, declare};

declare! {}
