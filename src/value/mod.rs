//! One column's bytes to JSON text. No I/O.
