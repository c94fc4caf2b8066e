//! The settings of RabbitMQ, Redis and NATS.

use super::Choice;
use crate::config::option::PRODUCER;
use crate::config::{ConfigError, Options};

pub(super) fn rabbitmq(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn redis(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}

pub(super) fn nats(options: &Options) -> Result<Choice, ConfigError> {
    Err(options.invalid(&PRODUCER, "this version does not have it"))
}
