//! The settings of metrics and the HTTP server.
