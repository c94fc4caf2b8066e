//! The options of the `http` and `exec` producers.

use crate::config::declaration::{Group, declare};

declare! {}
