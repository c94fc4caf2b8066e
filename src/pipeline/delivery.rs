//! The end of the pipeline: partitions each piece, enters it in the ledger and hands it to the producer.

use std::sync::Arc;
use std::time::Instant;

use super::ledger::Ledger;
use super::link::Link;
use crate::interrupt::Interrupt;
use crate::producer::{MessageBatch, Producer, ProducerError, Receipt};
use crate::stage::encode::Piece;
use crate::stage::{Halted, partition};
use crate::vitals::{Activity, Vitals};

pub(super) struct Delivery {
    producer: Box<dyn Producer>,
    ledger: Arc<Ledger>,
    halt: Interrupt,
    may_send: Box<dyn Fn() -> bool + Send>,
    /// Only a batch's last piece has a checkpoint, so to stop before that would repeat the others.
    is_inside_batch: bool,
}

impl Delivery {
    pub fn new(
        producer: Box<dyn Producer>,
        ledger: Arc<Ledger>,
        halt: Interrupt,
        may_send: Box<dyn Fn() -> bool + Send>,
    ) -> Self {
        Self { producer, ledger, halt, may_send, is_inside_batch: false }
    }

    pub fn into_link(mut self, vitals: Arc<Vitals>) -> Link<Piece> {
        Box::new(move |parcel| {
            let _timing = vitals.clocks.start(Activity::Deliver);
            let (piece, _charge) = parcel.open();
            self.deliver(piece)
        })
    }

    fn deliver(&mut self, Piece { messages, progress }: Piece) -> Result<(), Halted> {
        if !self.is_inside_batch && (self.halt.is_raised() || !(self.may_send)()) {
            return Err(Halted);
        }
        self.is_inside_batch = progress.is_none();
        let number = self.ledger.enter(messages.size_bytes(), progress).ok_or(Halted)?;
        if messages.lines.is_empty() {
            self.ledger.acknowledge(number, None, 0);
            return Ok(());
        }
        self.send(messages, number).map_err(|error| {
            self.ledger.fail(error);
            Halted
        })
    }

    fn send(&mut self, mut messages: MessageBatch, number: u64) -> Result<(), ProducerError> {
        partition::assign(&mut messages, |topic| self.producer.partition_count(topic))?;
        let (ledger, halt, sent) = (self.ledger.clone(), self.halt.clone(), Instant::now());
        let receipt = Receipt::counting(move |outcome| match outcome {
            Ok(undelivered) => ledger.acknowledge(number, Some(sent.elapsed()), undelivered),
            Err(error) => {
                ledger.fail(error);
                halt.raise();
            }
        });
        self.producer.send(messages, receipt)
    }
}

impl Drop for Delivery {
    /// Nothing more can be sent, so whatever still runs upstream may end. The producer lives until it has answered.
    fn drop(&mut self) {
        self.halt.raise();
        if !std::thread::panicking() {
            self.ledger.wait_for_all();
        }
    }
}
