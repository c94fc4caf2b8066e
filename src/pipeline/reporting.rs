//! Stages that tell the vitals about each batch. The stages themselves read no clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::Budget;
use crate::binlog::EventRun;
use crate::stage::census::Counter;
use crate::stage::decode::Decoder;
use crate::stage::filter::Filter;
use crate::stage::{Emit, RowBatch, Stage, StageError};
use crate::vitals::{Fill, Level, Vessel, Vitals};

pub(super) struct ReportingDecoder {
    decoder: Decoder,
    vitals: Arc<Vitals>,
    held: Arc<Held>,
}

/// The memory of transactions that have not ended.
struct Held {
    bytes: AtomicUsize,
    capacity: usize,
}

impl Fill for Held {
    fn level(&self) -> Level {
        Level { used: self.bytes.load(Ordering::Relaxed), capacity: self.capacity }
    }
}

impl ReportingDecoder {
    pub fn new(decoder: Decoder, budget: Budget, vitals: Arc<Vitals>) -> Self {
        let held = Arc::new(Held { bytes: AtomicUsize::new(0), capacity: budget.transaction_bytes() });
        vitals.levels.watch(Vessel::Share("transactions"), &held);
        Self { decoder, vitals, held }
    }
}

impl Stage for ReportingDecoder {
    type Input = EventRun;
    type Output = RowBatch;

    fn process(&mut self, run: EventRun, emit: Emit<'_, RowBatch>) -> Result<(), StageError> {
        let (flow, is_nudge) = (&self.vitals.flow, run.bytes.is_empty());
        self.decoder.process(run, &mut |batch| {
            let (passage, started) = (batch.passage(), Instant::now());
            flow.decode_batch(passage, batch.end());
            emit(batch).inspect(|()| flow.queue_batch(passage, started.elapsed()))
        })?;
        let assembler = self.decoder.assembler();
        self.held.bytes.store(assembler.memory_bytes(), Ordering::Relaxed);
        if !is_nudge {
            flow.decode_events(assembler.boundary());
        }
        Ok(())
    }
}

pub(super) struct ReportingFilter {
    filter: Filter,
    counter: Counter,
    vitals: Arc<Vitals>,
}

impl ReportingFilter {
    pub fn new(filter: Filter, vitals: Arc<Vitals>) -> Self {
        Self { filter, counter: Counter::default(), vitals }
    }
}

impl Stage for ReportingFilter {
    type Input = RowBatch;
    type Output = RowBatch;

    fn process(&mut self, batch: RowBatch, emit: Emit<'_, RowBatch>) -> Result<(), StageError> {
        self.filter.process(batch, &mut |batch| {
            let (census, tables) = self.counter.count(&batch);
            self.vitals.flow.filter_batch(census, tables);
            emit(batch)
        })
    }
}
