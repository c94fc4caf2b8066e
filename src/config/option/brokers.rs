//! The options of RabbitMQ, Redis and NATS.

use crate::config::declaration::{Group, declare};

declare! {}
