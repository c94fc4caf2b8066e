//! Turns acknowledgements, which come in any order, into a checkpoint that only passes what is acknowledged.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::checkpoint::Progress;
use crate::producer::ProducerError;
use crate::vitals::{Acknowledgement, Fill, Level, Vitals};

/// While the oldest batch waits, later ones with no messages pile up behind it. Each is charged this much.
const ENTRY_BYTES: usize = 1024;

pub struct Ledger {
    unacknowledged_bytes_max: usize,
    book: Mutex<Book>,
    settled: Condvar,
    vitals: Arc<Vitals>,
}

struct Book {
    /// The number of the first entry.
    head: u64,
    entries: VecDeque<Entry>,
    bytes: usize,
    acknowledged: Option<Progress>,
    failure: Option<ProducerError>,
    is_awaited: bool,
    answers: u64,
}

struct Entry {
    bytes: usize,
    progress: Option<Progress>,
    acknowledgement: Option<Acknowledgement>,
}

/// Whether the destination still answers.
#[derive(Clone, Copy, Debug)]
pub struct Pulse {
    /// How many batches with messages it has acknowledged in this run.
    pub answers: u64,
    pub is_waiting: bool,
}

impl Fill for Ledger {
    fn level(&self) -> Level {
        Level { used: self.book.lock().unwrap().bytes, capacity: self.unacknowledged_bytes_max }
    }
}

impl Ledger {
    pub fn new(unacknowledged_bytes_max: usize, vitals: Arc<Vitals>) -> Self {
        let book = Book {
            head: 0,
            entries: VecDeque::new(),
            bytes: 0,
            acknowledged: None,
            failure: None,
            is_awaited: false,
            answers: 0,
        };
        Self { unacknowledged_bytes_max, book: Mutex::new(book), settled: Condvar::new(), vitals }
    }

    /// Waits for room, and returns the number to settle the batch by. `None` once any batch has failed.
    pub fn enter(&self, message_bytes: usize, progress: Option<Progress>) -> Option<u64> {
        let bytes = message_bytes + ENTRY_BYTES;
        let mut book = self.wait_while(|book| book.bytes > 0 && book.bytes + bytes > self.unacknowledged_bytes_max);
        if book.failure.is_some() {
            return None;
        }
        book.bytes += bytes;
        book.entries.push_back(Entry { bytes, progress, acknowledgement: None });
        Some(book.head + book.entries.len() as u64 - 1)
    }

    /// `latency` is `None` for a batch with no messages.
    pub fn acknowledge(&self, number: u64, latency: Option<Duration>, skipped_messages: u64) {
        let mut book = self.book.lock().unwrap();
        let index = number.checked_sub(book.head).expect("a batch is acknowledged once") as usize;
        book.answers += u64::from(latency.is_some());
        let entry = &mut book.entries[index];
        entry.acknowledgement =
            Some(Acknowledgement { latency, skipped_messages, ends_batch: entry.progress.is_some() });
        while let Some(entry) = book.entries.pop_front_if(|entry| entry.acknowledgement.is_some()) {
            entry.acknowledgement.into_iter().for_each(|it| self.vitals.flow.acknowledge(it));
            book.head += 1;
            book.bytes -= entry.bytes;
            if let Some(progress) = entry.progress {
                let earlier = book.acknowledged.take();
                book.acknowledged = Some(progress.after(earlier));
            }
        }
        self.wake(book);
    }

    /// The failed batch is never acknowledged, so the checkpoint stays in front of it.
    pub fn fail(&self, error: ProducerError) {
        let mut book = self.book.lock().unwrap();
        if matches!(book.failure, None | Some(ProducerError::Abandoned)) {
            if !matches!(error, ProducerError::Abandoned) {
                self.vitals.flow.fail_destination();
            }
            book.failure = Some(error);
        }
        self.wake(book);
    }

    pub fn failure(&self) -> Option<ProducerError> {
        self.book.lock().unwrap().failure.clone()
    }

    /// Returns when every batch is acknowledged, or one has failed.
    pub fn wait_for_all(&self) {
        drop(self.wait_while(|book| !book.entries.is_empty()));
    }

    /// What has been acknowledged since the last call.
    pub fn take_progress(&self) -> Option<Progress> {
        self.book.lock().unwrap().acknowledged.take()
    }

    pub fn pulse(&self) -> Pulse {
        let book = self.book.lock().unwrap();
        Pulse { answers: book.answers, is_waiting: !book.entries.is_empty() }
    }

    fn wait_while(&self, is_blocked: impl Fn(&Book) -> bool) -> MutexGuard<'_, Book> {
        let must_wait = |book: &mut Book| {
            book.is_awaited = book.failure.is_none() && is_blocked(book);
            book.is_awaited
        };
        self.settled.wait_while(self.book.lock().unwrap(), must_wait).unwrap()
    }

    /// Waking is a system call even when nobody waits.
    fn wake(&self, book: MutexGuard<'_, Book>) {
        if book.is_awaited {
            self.settled.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::{Checkpoint, Revision};

    fn progress(schema_id: u64) -> Progress {
        let revision = Revision { schema_id, position: Default::default(), edits: Vec::new(), is_captured: false };
        let checkpoint = Checkpoint { schema_id, ..Checkpoint::default() };
        Progress { checkpoint, revisions: vec![revision], closed_copies: Vec::new(), is_worth_storing: true }
    }

    #[test]
    fn the_checkpoint_is_the_end_of_the_acknowledged_prefix() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let ledger = Ledger::new(usize::MAX, Arc::default());
            let has_progress: Vec<bool> = (0..20).map(|_| random.bool()).collect();
            let enter =
                |number: u64| ledger.enter(10, has_progress[number as usize].then(|| progress(number))).unwrap();
            let mut waiting: Vec<u64> = (0..20).map(enter).collect();
            random.shuffle(&mut waiting);
            let mut passed = Vec::new();
            while let Some(number) = waiting.pop() {
                ledger.acknowledge(number, None, 0);
                if let Some(progress) = ledger.take_progress() {
                    passed.extend(progress.revisions.iter().map(|revision| revision.schema_id));
                    assert_eq!(passed.last(), Some(&progress.checkpoint.schema_id));
                }
                let prefix = 0..waiting.iter().copied().min().unwrap_or(20);
                assert_eq!(passed, prefix.filter(|&number| has_progress[number as usize]).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn nothing_passes_a_failed_batch() {
        let ledger = Ledger::new(usize::MAX, Arc::default());
        let [first, _failed, last] = [1, 2, 3].map(|id| ledger.enter(10, Some(progress(id))).unwrap());
        ledger.fail(ProducerError::Abandoned);
        ledger.fail(ProducerError::Closed);
        ledger.acknowledge(last, None, 0);
        ledger.acknowledge(first, None, 0);
        assert_eq!(ledger.take_progress().unwrap().checkpoint.schema_id, 1);
        assert!(matches!(ledger.failure(), Some(ProducerError::Closed)) && ledger.enter(1, None).is_none());
    }
}
