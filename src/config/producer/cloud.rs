//! The settings of the producers for AWS and Google Cloud.

use super::Choice;
use crate::config::option::PRODUCER;
use crate::config::{ConfigError, Options};

pub(super) fn kinesis(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn sqs(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn sns(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn pubsub(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn bigquery(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}
