//! Whether to try again, and after how long.

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::{DaemonError, Recovery};
use crate::interrupt::Interrupt;
use crate::vitals::Vitals;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The retries of one outage.
#[derive(Debug)]
pub(super) struct Backoff {
    retries: u32,
    /// Applies to the servers. A destination is retried without end.
    retries_max: Option<u32>,
    vitals: Arc<Vitals>,
}

impl Backoff {
    pub fn new(retries_max: Option<u32>, vitals: &Arc<Vitals>) -> Self {
        Self { retries: 0, retries_max, vitals: vitals.clone() }
    }

    pub fn reset(&mut self) {
        self.retries = 0;
    }

    /// Waits until it is time to try again, or gives `error` back if that cannot help.
    pub fn rest_after(&mut self, error: DaemonError, stop: &Interrupt) -> Result<(), DaemonError> {
        if error.recovery() != Recovery::Retry {
            return Err(error);
        }
        if matches!(error, DaemonError::Start(_)) && self.retries_max.is_some_and(|max| self.retries >= max) {
            return Err(DaemonError::RetriesUsedUp { retries: self.retries, cause: Box::new(error) });
        }
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.retries)).min(LONGEST_PAUSE);
        self.retries = self.retries.saturating_add(1);
        warn!("{error}; retrying in {pause:?}");
        self.vitals.flow.fail(&error);
        stop.wait(pause);
        Ok(())
    }
}
