//! Row images under any table. The input is a kind of rows event, the length of a table map, that map, and the event.

#![no_main]

mod common;

use common::made_up::{Binlog, TABLE_MAP};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [code, low, high, rest @ ..] = bytes else { return };
    let Some((map, rows)) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into()) else { return };
    common::run_stages(Binlog::new(false).begin().event(TABLE_MAP, map).event(*code, rows).commit().runs());
});
