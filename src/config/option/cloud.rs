//! The options of the producers for AWS and Google Cloud.

use crate::config::declaration::{Group, declare};

declare! {}
