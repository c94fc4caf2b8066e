//! Serves one request after another, for as long as a run lasts.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crossbeam::channel::{Receiver, Sender};
use tracing::warn;

use super::job::Job;
use super::visibility::Beat;
use super::{CopyError, Settings};
use crate::binlog::FilePosition;
use crate::interrupt::Interrupt;
use crate::source::{Nudge, ServerIdentity};
use crate::stage::copy::{Action, Answer, Offer};
use crate::state::Requests;

/// How often the table of requests is read, for new ones and for the cancellation of the present one.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What ties a copier to its run.
pub struct Handles {
    pub offers: Sender<Offer>,
    pub answers: Receiver<Answer>,
    /// Makes an idle stream look at the offers.
    pub nudge: Nudge,
    pub beat: Beat,
    pub halt: Interrupt,
    /// The server that the run reads.
    pub source: ServerIdentity,
    /// The request whose copy the checkpoint is in the middle of.
    pub resumed_request: Option<u64>,
}

pub struct Copier {
    settings: Settings,
    run: Handles,
    /// Requests that are finished, though the table may not say so yet.
    finished: Vec<u64>,
}

impl Copier {
    pub fn new(settings: Settings, run: Handles) -> Self {
        Self { settings, run, finished: Vec::new() }
    }

    /// Returns when the run ends. Nothing that goes wrong here stops the stream.
    pub fn serve(mut self) {
        let mut last_complaint = String::new();
        while let Err(error) = self.serve_requests() {
            // The stream may be waiting for us.
            if self.run.offer(Action::Nothing, None, false).is_err() || self.run.halt.wait(POLL_INTERVAL) {
                return;
            }
            if std::mem::replace(&mut last_complaint, error.to_string()) != last_complaint {
                warn!("bootstrap requests are held up: {error}");
            }
        }
    }

    fn serve_requests(&mut self) -> Result<(), CopyError> {
        let mut requests = Requests::open(&self.settings.state, &self.run.halt)?;
        loop {
            let mut due = requests.due()?;
            self.finished.retain(|id| due.iter().any(|request| request.id == *id));
            due.retain(|request| !self.finished.contains(&request.id));
            if let Some(id) = self.run.resumed_request {
                match due.iter().position(|request| request.id == id) {
                    Some(index) => due[..=index].rotate_right(1),
                    None => drop(self.run.offer(Action::Cancel, None, false)?),
                }
            }
            self.run.resumed_request = None;
            for request in &due {
                let outcome = Job::new(&self.settings, &self.run, request, &mut requests).serve();
                outcome.inspect_err(|_| self.run.resumed_request = Some(request.id))?;
                self.finished.push(request.id);
            }
            if due.is_empty() && self.run.halt.wait(POLL_INTERVAL) {
                return Ok(());
            }
        }
    }
}

impl Handles {
    /// The stream takes `action` once it has read up to `due`. With `holds_stream` it then waits for the next offer.
    pub(super) fn offer(
        &self,
        action: Action,
        due: Option<FilePosition>,
        holds_stream: bool,
    ) -> Result<Answer, CopyError> {
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as u32;
        self.offers.send(Offer { action, due, holds_stream, timestamp }).map_err(|_| CopyError::Halted)?;
        self.nudge.send();
        self.answers.recv().map_err(|_| CopyError::Halted)
    }
}
