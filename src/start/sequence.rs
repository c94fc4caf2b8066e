//! Keeps `output_sequence` rising where the count of rows does not carry on.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::checkpoint::{Checkpoint, Progress};
use crate::state::Standing;

/// Moves the counter past `reached` and past the clock's microseconds, which covers numbers that were sent and never
/// stored. The result is news, so it is stored before a row carries it.
pub(super) fn raise(standing: &mut Standing, reached: u64) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    let checkpoint = Checkpoint { sequence: reached.max(now).next_multiple_of(2), ..standing.checkpoint.clone() };
    standing.advance(Progress { checkpoint, revisions: Vec::new(), closed_copies: Vec::new(), is_worth_storing: true });
}
