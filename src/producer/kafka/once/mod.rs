//! `exactly_once`: messages and a bookmark are committed in one Kafka transaction. `docs/failover.md` has the argument.

mod bookmarks;
mod seal;
mod transaction;
mod worker;

use std::collections::HashMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{Sender, bounded, unbounded};

use self::bookmarks::Bookmarks;
use self::seal::Seal;
use self::worker::{Order, Worker};
use super::lessons::Lessons;
use super::{Kafka, KafkaSettings};
use crate::producer::{Bookmark, Cancel, MessageBatch, Producer, ProducerError, Receipt};

/// Opens the transactional producer of each run.
#[derive(Clone)]
pub struct ExactlyOnce {
    settings: KafkaSettings,
    checkpoint_topic: String,
    lessons: Lessons,
}

pub struct Opened {
    pub producer: Box<dyn Producer>,
    /// The last one that was committed, if it was asked for.
    pub bookmark: Option<Vec<u8>>,
}

impl ExactlyOnce {
    pub fn new(settings: KafkaSettings, checkpoint_topic: String) -> Self {
        Self { settings, checkpoint_topic, lessons: Lessons::default() }
    }

    pub fn checkpoint_topic(&self) -> &str {
        &self.checkpoint_topic
    }

    /// Fences every earlier producer with the same `secret`, and settles its open transaction. Waits for as long as
    /// the brokers are down.
    pub fn open(
        &self,
        client_id: &str,
        secret: &str,
        wants_bookmark: bool,
        cancel: Cancel,
    ) -> Result<Opened, ProducerError> {
        let seal = Seal::new(secret);
        // Clients of different servers often have the same name.
        let id = self
            .settings
            .chosen_id
            .clone()
            .unwrap_or_else(|| format!("heaviside-{client_id}-{:016x}", seal.fingerprint));
        let mut settings = self.settings.clone();
        settings.transactional_id = Some(id.clone());
        let kafka = Kafka::open_taught(&settings, Some(self.lessons.clone()), cancel.clone())?;
        let bookmarks = Bookmarks::new(&self.checkpoint_topic, id, seal);
        transaction::fence(&kafka)?;
        bookmarks.prepare(&kafka)?;
        let bookmark = if wants_bookmark { bookmarks.last(&kafka)? } else { None };

        let (orders, received) = unbounded();
        let worker = thread::Builder::new().name("kafka-commit".into());
        let worker = worker.spawn(move || Worker::new(kafka, bookmarks).serve(&received));
        let worker = worker.map_err(|error| ProducerError::Permanent(format!("cannot start a thread: {error}")))?;
        let (worker, metadata_age_max) = (Some(worker), settings.metadata_age_max);
        let producer = Box::new(Front { orders, worker, cancel, partition_counts: HashMap::new(), metadata_age_max });
        Ok(Opened { producer, bookmark })
    }
}

/// A client takes no message while it commits, so the pipeline only fills a queue, which its ledger bounds.
struct Front {
    orders: Sender<Order>,
    worker: Option<JoinHandle<()>>,
    cancel: Cancel,
    /// With the time of each answer. A question waits for all that is queued.
    partition_counts: HashMap<String, (u32, Instant)>,
    metadata_age_max: Duration,
}

impl Front {
    fn order(&self, order: Order) -> Result<(), ProducerError> {
        self.orders.send(order).map_err(|_| ProducerError::Abandoned)
    }
}

impl Producer for Front {
    fn partition_count(&mut self, topic: &str) -> Result<u32, ProducerError> {
        let known = self.partition_counts.get(topic).filter(|(_, answered)| answered.elapsed() < self.metadata_age_max);
        if let Some(&(count, _)) = known {
            return Ok(count);
        }
        let (reply, answer) = bounded(1);
        self.order(Order::CountPartitions(topic.into(), reply))?;
        let count = answer.recv().map_err(|_| ProducerError::Abandoned)??;
        self.partition_counts.insert(topic.into(), (count, Instant::now()));
        Ok(count)
    }

    fn send(&mut self, batch: MessageBatch, receipt: Receipt) -> Result<(), ProducerError> {
        self.order(Order::Send(batch, receipt))
    }

    fn offer_commit(&mut self, bookmark: Bookmark, receipt: Receipt) -> Result<(), ProducerError> {
        self.order(Order::MayCommit(bookmark, receipt))
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.cancel.raise();
        // Closes the queue.
        self.orders = unbounded().0;
        self.worker.take().map(JoinHandle::join);
    }
}
