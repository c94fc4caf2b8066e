//! The `nats` producer.
