//! How a producer says what became of a batch.

use super::ProducerError;

type Settle = Box<dyn FnOnce(Result<(), ProducerError>) + Send>;

/// Stands for one batch until the destination has answered. Dropping it counts as a failure, so a producer that
/// forgets a batch cannot move the checkpoint.
pub struct Receipt(Option<Settle>);

impl Receipt {
    pub fn new(settle: impl FnOnce(Result<(), ProducerError>) + Send + 'static) -> Self {
        Self(Some(Box::new(settle)))
    }

    /// `Ok` means that the destination holds every message of the batch, as durably as it can.
    pub fn settle(mut self, outcome: Result<(), ProducerError>) {
        if let Some(settle) = self.0.take() {
            settle(outcome);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(settle) = self.0.take() {
            settle(Err(ProducerError::Abandoned));
        }
    }
}
