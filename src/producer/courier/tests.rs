//! The courier against a destination in memory.
