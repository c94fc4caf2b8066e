//! The options `filter` and `exclude_columns`.

#![no_main]

use heaviside::stage::rules::{ColumnPatterns, Rules};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<Rules>().map(|rules| rules.verdict("d", "t")).map_err(|error| error.to_string());
    let _ = text.parse::<ColumnPatterns>().map(|patterns| patterns.matches("id")).map_err(|error| error.to_string());
});
