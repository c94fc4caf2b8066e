//! Keeps `output_sequence` rising where the count of rows does not carry on.

use crate::checkpoint::{Checkpoint, Progress};
use crate::state::Standing;
use crate::vitals::now_micros;

/// Moves the counter past `reached` and past the clock's microseconds, which covers numbers that were sent and never
/// stored. The result is news, so it is stored before a row carries it.
pub(super) fn raise(standing: &mut Standing, reached: u64) {
    let checkpoint =
        Checkpoint { sequence: reached.max(now_micros()).next_multiple_of(2), ..standing.checkpoint.clone() };
    standing.advance(Progress { checkpoint, revisions: Vec::new(), closed_copies: Vec::new(), is_worth_storing: true });
}
