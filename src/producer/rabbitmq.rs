//! The `rabbitmq` producer.
