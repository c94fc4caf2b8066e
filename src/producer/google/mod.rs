//! The producers for Google Cloud.
