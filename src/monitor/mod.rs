//! Metrics, health and the HTTP server.
