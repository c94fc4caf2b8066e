//! Syncs a file on a thread of its own, so that writing goes on meanwhile and one sync serves many batches.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::failure;
use crate::producer::Receipt;

pub(super) struct Syncer {
    /// `None` only while dropping.
    running: Option<(Sender<Receipt>, JoinHandle<()>)>,
}

impl Syncer {
    pub(super) fn start(file: File, name: String) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new().name("sync".into()).spawn(move || run(&file, &name, &receiver))?;
        Ok(Self { running: Some((sender, thread)) })
    }

    /// The receipt's batch must be written already.
    pub(super) fn settle_once_synced(&self, receipt: Receipt) {
        if let Some((sender, _)) = &self.running {
            // If the thread has panicked, the receipt is dropped, which reports a failure.
            let _ = sender.send(receipt);
        }
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn run(file: &File, name: &str, receipts: &Receiver<Receipt>) {
    let mut outcome = Ok(());
    while let Ok(first) = receipts.recv() {
        let written: Vec<_> = std::iter::once(first).chain(receipts.try_iter()).collect();
        // The kernel reports lost pages once, so a sync that succeeds after a failed one proves nothing.
        outcome = outcome.and_then(|()| file.sync_data().map_err(|error| failure(name, &error)));
        written.into_iter().for_each(|receipt| receipt.settle(outcome.clone()));
    }
}
