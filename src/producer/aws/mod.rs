//! The producers for AWS.
