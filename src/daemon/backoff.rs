//! How long to wait before trying again.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The retries of one outage.
#[derive(Debug, Default)]
pub(super) struct Backoff {
    pub retries: u32,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.retries)).min(LONGEST_PAUSE);
        self.retries = self.retries.saturating_add(1);
        pause
    }
}
