//! `producer_ack_timeout`.

use std::time::{Duration, Instant};

use super::DaemonError;
use crate::pipeline::Pulse;
use crate::producer::ProducerError;

/// For how long the destination has owed an answer, through as many runs as that takes.
pub(super) struct Silence {
    limit: Option<Duration>,
    since: Option<Instant>,
    answers: u64,
}

impl Silence {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, since: None, answers: 0 }
    }

    pub fn note(&mut self, Pulse { answers, is_waiting }: Pulse) {
        if std::mem::replace(&mut self.answers, answers) != answers || !is_waiting {
            self.since = None;
        }
    }

    pub fn watch(&mut self, pulse: Pulse) -> Result<(), DaemonError> {
        self.note(pulse);
        if pulse.is_waiting { self.check("") } else { Ok(()) }
    }

    /// Gives back the error that ended a run, unless the destination has now failed for too long.
    pub fn weigh(&mut self, outcome: Result<(), DaemonError>) -> Result<(), DaemonError> {
        self.answers = 0;
        match &outcome {
            Err(DaemonError::Producer(cause @ (ProducerError::Transient(_) | ProducerError::Abandoned))) => {
                self.check(&format!(": {cause}"))?;
            }
            _ => self.since = None,
        }
        outcome
    }

    fn check(&mut self, cause: &str) -> Result<(), DaemonError> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        match self.limit {
            Some(limit) if lasted >= limit => Err(DaemonError::Silent { limit, cause: cause.into() }),
            _ => Ok(()),
        }
    }
}
