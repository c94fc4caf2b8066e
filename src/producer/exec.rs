//! The `exec` producer.
