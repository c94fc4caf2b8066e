//! The `redis` producer.
