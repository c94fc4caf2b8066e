//! Whatever goes in, the stages give an error or valid JSON.

#[path = "../../tests/made_up/mod.rs"]
pub mod made_up;

use std::sync::Arc;

use heaviside::binlog::EventRun;
use heaviside::stage::decode::Settings;
use heaviside::stage::encode::{self, Addressing, KeyFormat, Keys, Output, PartitionBy, Targets};

pub fn assert_json(text: &[u8]) {
    let text = str::from_utf8(text).expect("output is UTF-8");
    serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap_or_else(|error| panic!("{error}: {text}"));
}

/// Runs all stages with most options on.
#[allow(dead_code, reason = "not every target runs the stages")]
pub fn run_stages(runs: Vec<EventRun>) {
    let output = Output {
        binlog_position: true,
        gtid_position: true,
        sequence: true,
        primary_keys: true,
        row_query: true,
        ddl: true,
        truncate: true,
        ..Output::default()
    };
    let addressing = Addressing {
        targets: Targets { keys: Keys::Record(KeyFormat::Hash), ..Targets::new("t".parse().unwrap()) },
        routes: Default::default(),
        dead_letter_topic: "t".parse().ok(),
        hash: Default::default(),
        partition_by: PartitionBy::PrimaryKey,
        partition_columns: Vec::new(),
        tombstones: false,
    };
    let encode = Arc::new(encode::Settings { output, addressing: Some(addressing) });
    let settings = Settings { rules: "exclude: *.*.k = 7".parse().unwrap(), encode, ..Settings::default() };
    let _ = made_up::Stages::new(&settings).feed(runs, |piece| {
        for message in piece.messages.messages {
            assert_json(&piece.messages.lines[message.value]);
            assert_json(&piece.messages.extras[message.dead_letter]);
        }
    });
}
