//! The `http` producer.
