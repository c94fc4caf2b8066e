//! The settings of the `http` and `exec` producers.

use super::Choice;
use crate::config::option::PRODUCER;
use crate::config::{ConfigError, Options};

pub(super) fn http(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn exec(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}
