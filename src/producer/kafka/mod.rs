//! The `kafka` producer.
//!
//! A message that the broker refuses is fatal to a client, since later ones must not pass it. So only messages that
//! will surely be taken are queued together. Any other (a topic's first, or one that may be too large) is sent alone,
//! after all before it are acknowledged: if it is refused, a new client can carry on from there with no gap.

mod check;
mod client;
mod failure;
mod flights;
mod lessons;
mod once;
mod security;
mod settings;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub(super) use check::check;
use client::{Client, Record};
use failure::{Failure, Kind};
use lessons::Lessons;
pub use once::ExactlyOnce;
pub use settings::{KafkaSettingError, KafkaSettings};
use settings::{Shape, USUAL_BYTES_MAX};
pub use topic::check_topic_name;
use topic::{Admin, Partitions};

use super::{Cancel, MessageBatch, Producer, ProducerError, Receipt, Route};

/// The most that a batch's header and one record's own fields add to its key and value.
const RECORD_OVERHEAD_BYTES: usize = 61 + 21;
/// How long `open` looks for a broker, so that a wrong password shows at the start and not at the first row.
const GREETING_TIME_MAX: Duration = Duration::from_secs(2);

pub(super) struct Kafka {
    settings: KafkaSettings,
    cancel: Cancel,
    shape: Shape,
    client: Client,
    admin: Admin,
    topics: Vec<Topic>,
    topic_ids: HashMap<String, usize>,
    /// Only with transactions, where a client cannot be replaced within a run.
    lessons: Option<Lessons>,
}

struct Topic {
    partition_count: u32,
    message_bytes_max: Option<usize>,
    standing: Standing,
    looked_up_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Untried,
    /// It has taken a message.
    Proven,
    /// It takes nothing, and `ignore_producer_error` says to carry on.
    Dropped,
}

/// The part of one batch that is not queued yet.
struct Outgoing<'a> {
    batch: &'a MessageBatch,
    records: Vec<Record<'a>>,
    size_bytes: usize,
    /// Dropped, or replaced by dead letters.
    undelivered: u64,
}

#[derive(PartialEq, Eq)]
enum Offer {
    Taken,
    TooLarge,
}

impl Kafka {
    pub(super) fn open(settings: &KafkaSettings, cancel: Cancel) -> Result<Self, ProducerError> {
        Self::open_taught(settings, None, cancel)
    }

    fn open_taught(settings: &KafkaSettings, lessons: Option<Lessons>, cancel: Cancel) -> Result<Self, ProducerError> {
        let batch_bytes_max = settings.batch_bytes_max.min(settings.message_bytes_max).clamp(1, USUAL_BYTES_MAX);
        let shape = lessons.as_ref().and_then(Lessons::shape).unwrap_or(Shape { is_idempotent: true, batch_bytes_max });
        let client = Client::open(settings, shape)?;
        let started = Instant::now();
        // Fencing checks the login too, and connects at once where this may wait a second for the client's timer.
        while lessons.is_none()
            && started.elapsed() < GREETING_TIME_MAX
            && !client.has_met_cluster(Cancel::CHECK_INTERVAL)
        {
            cancel.check()?;
            client.flights().check_login()?;
        }
        let admin = settings.admin_config().create().map_err(client::creation_failure)?;
        let (topics, topic_ids) = Default::default();
        Ok(Self { settings: settings.clone(), cancel, shape, client, admin, topics, topic_ids, lessons })
    }

    /// Looks the topic up if it is new, or if what we know of it is old.
    fn topic_id(&mut self, name: &str) -> Result<usize, Failure> {
        let known = self.topic_ids.get(name).copied();
        if let Some(id) = known.filter(|&id| self.topics[id].looked_up_at.elapsed() < self.settings.metadata_age_max) {
            return Ok(id);
        }
        let mut topic = self.look_up(name)?;
        let Some(id) = known else {
            self.topic_ids.insert(name.into(), self.topics.len());
            self.topics.push(topic);
            return Ok(self.topics.len() - 1);
        };
        if (self.topics[id].standing, topic.standing) == (Standing::Proven, Standing::Untried) {
            topic.standing = Standing::Proven;
        }
        self.topics[id] = topic;
        Ok(id)
    }

    fn look_up(&mut self, name: &str) -> Result<Topic, Failure> {
        let (partition_count, message_bytes_max, standing) = match topic::partitions(&self.client, name, &self.cancel) {
            Ok(Partitions { count, leader }) => {
                (count, topic::message_bytes_max(&self.admin, name, leader, &self.cancel), Standing::Untried)
            }
            Err(failure) => (1, None, self.give_up_on_topic(failure)?),
        };
        if let Some(batch_bytes_max) = message_bytes_max.filter(|&bytes| bytes < self.shape.batch_bytes_max) {
            self.drain()?;
            let shape = Shape { batch_bytes_max: batch_bytes_max.max(1), ..self.shape };
            self.reopen(shape, &format!("the topic {name} needs smaller batches"))?;
        }
        Ok(Topic { partition_count, message_bytes_max, standing, looked_up_at: Instant::now() })
    }

    fn give_up_on_topic(&self, failure: Failure) -> Result<Standing, Failure> {
        if failure.kind != Kind::TopicRefused || !self.settings.drops_refused_messages {
            return Err(failure);
        }
        tracing::error!("dropping a topic's messages, as ignore_producer_error allows: {}", failure.text());
        Ok(Standing::Dropped)
    }

    /// Deals with each message, and leaves in `outgoing` those that remain to be queued.
    fn sort_out(&mut self, outgoing: &mut Outgoing) -> Result<(), Failure> {
        let unacknowledged_bytes_max =
            if self.shape.is_idempotent { self.settings.unacknowledged_bytes_max } else { 0 };
        self.client.flights().wait(unacknowledged_bytes_max, &self.cancel)?;
        let batch = outgoing.batch;
        let mut topic_ids = vec![None; batch.routes.len()];
        for message in &batch.messages {
            let route = &*batch.routes[message.route as usize];
            let topic_id = match &mut topic_ids[message.route as usize] {
                Some(id) => *id,
                unknown => *unknown.insert(self.topic_id(&route.topic)?),
            };
            let record = Record { topic: &route.topic, topic_id, message, is_dead_letter: false };
            if self.offer(record, outgoing)? == Offer::TooLarge {
                self.handle_too_large(record, route, outgoing)?;
                outgoing.undelivered += 1;
            } else if self.topics[topic_id].standing == Standing::Dropped {
                outgoing.undelivered += 1;
            }
        }
        Ok(())
    }

    fn offer<'a>(&mut self, record: Record<'a>, outgoing: &mut Outgoing<'a>) -> Result<Offer, Failure> {
        let topic = &self.topics[record.topic_id];
        let size = record.key(outgoing.batch).len() + record.value(outgoing.batch).len() + RECORD_OVERHEAD_BYTES;
        let fits = size <= topic.message_bytes_max.unwrap_or(USUAL_BYTES_MAX);
        // The broker measures a message after compression.
        let may_fit = fits || topic.message_bytes_max.is_none() || self.settings.compresses();
        match topic.standing {
            Standing::Dropped => {}
            _ if !may_fit || size > self.settings.message_bytes_max => return Ok(Offer::TooLarge),
            Standing::Proven if fits => {
                if outgoing.size_bytes + size > self.shape.round_bytes_max() {
                    self.flush(outgoing)?;
                }
                outgoing.records.push(record);
                outgoing.size_bytes += size;
            }
            Standing::Proven | Standing::Untried => return self.send_alone(record, outgoing),
        }
        Ok(Offer::Taken)
    }

    fn send_alone<'a>(&mut self, record: Record<'a>, outgoing: &mut Outgoing<'a>) -> Result<Offer, Failure> {
        self.flush(outgoing)?;
        let size = record.value(outgoing.batch).len();
        let attempt = match self.lessons.as_ref().map(|lessons| lessons.attempt(record.topic, size)).transpose() {
            Ok(attempt) => attempt,
            Err(failure) => return self.accept_refusal(record, failure),
        };
        let Err(failure) = self.deliver(record, outgoing.batch) else {
            self.topics[record.topic_id].standing = Standing::Proven;
            return Ok(Offer::Taken);
        };
        let offer = self.accept_refusal(record, failure.clone())?;
        if let Some((lessons, attempt)) = self.lessons.as_ref().zip(attempt) {
            lessons.note_refusal(attempt, failure);
        }
        self.reopen(self.shape, &format!("Kafka refused a message for {}", record.topic))?;
        Ok(offer)
    }

    fn accept_refusal(&mut self, record: Record, failure: Failure) -> Result<Offer, Failure> {
        if failure.kind == Kind::TooLarge {
            return Ok(Offer::TooLarge);
        }
        self.topics[record.topic_id].standing = self.give_up_on_topic(failure)?;
        Ok(Offer::Taken)
    }

    /// Sends one record and waits for the answer, giving up idempotence if that is what stands in the way.
    fn deliver(&mut self, record: Record, batch: &MessageBatch) -> Result<(), Failure> {
        match self.client.produce(batch, &mut [record], None).and_then(|()| self.drain()) {
            Err(failure)
                if failure.kind == Kind::NotIdempotent && self.shape.is_idempotent && self.lessons.is_none() =>
            {
                tracing::warn!(
                    "sending without idempotence, which is slower and may repeat messages in a retry. {}",
                    failure.text()
                );
                self.reopen(Shape { is_idempotent: false, ..self.shape }, failure.text())?;
                self.deliver(record, batch)
            }
            Err(failure) if failure.kind == Kind::NotIdempotent => {
                Err(Failure::new(Kind::Permanent, failure.text().into()))
            }
            outcome => outcome,
        }
    }

    fn handle_too_large<'a>(
        &mut self,
        record: Record<'a>,
        route: &'a Route,
        outgoing: &mut Outgoing<'a>,
    ) -> Result<(), Failure> {
        let (size, cap) = (record.value(outgoing.batch).len(), self.settings.message_bytes_max);
        let limit = match self.topics[record.topic_id].message_bytes_max {
            Some(limit) if limit <= cap && size < cap => format!("the topic's max.message.bytes ({limit})"),
            None if size < cap => "the topic's max.message.bytes".into(),
            _ => format!("kafka.max.request.size ({cap})"),
        };
        let problem = format!("a message of {size} bytes from {} to {} exceeds {limit}", route.origin(), route.topic);
        if let Some(topic) = route.dead_letter_topic.as_deref().filter(|_| !record.message.dead_letter.is_empty()) {
            let letter = Record { topic, topic_id: self.topic_id(topic)?, is_dead_letter: true, ..record };
            if self.offer(letter, outgoing)? == Offer::Taken {
                tracing::warn!("{problem}; a dead letter goes to {topic} in its place");
                return Ok(());
            }
        }
        if self.settings.drops_refused_messages {
            tracing::error!("{problem}; dropping it, as ignore_producer_error allows");
            return Ok(());
        }
        let advice = "raise that limit, leave large columns out with exclude_columns, or set dead_letter_topic";
        Err(Failure::new(Kind::TooLarge, format!("{problem}; {advice}")))
    }

    /// Queues what is outgoing, and waits until nothing is unacknowledged.
    fn flush(&self, outgoing: &mut Outgoing) -> Result<(), Failure> {
        if !outgoing.records.is_empty() {
            self.client.produce(outgoing.batch, &mut outgoing.records, None)?;
            outgoing.records.clear();
            outgoing.size_bytes = 0;
        }
        self.drain()
    }

    fn drain(&self) -> Result<(), Failure> {
        self.client.flights().wait(0, &self.cancel)
    }

    /// A transaction does not outlive its client, so there the run must start again.
    fn reopen(&mut self, shape: Shape, reason: &str) -> Result<(), Failure> {
        if let Some(lessons) = &self.lessons {
            lessons.note_shape(shape);
            return Err(Failure::new(Kind::Transient, format!("{reason}, which takes a new transaction")));
        }
        self.client = Client::open(&self.settings, shape)?;
        self.shape = shape;
        Ok(())
    }
}

impl Producer for Kafka {
    fn partition_count(&mut self, topic: &str) -> Result<u32, ProducerError> {
        let id = self.topic_id(topic)?;
        Ok(self.topics[id].partition_count)
    }

    fn send(&mut self, batch: MessageBatch, mut receipt: Receipt) -> Result<(), ProducerError> {
        let records = Vec::with_capacity(batch.messages.len());
        let mut outgoing = Outgoing { batch: &batch, records, size_bytes: 0, undelivered: 0 };
        let sorted = self.sort_out(&mut outgoing).map_err(ProducerError::from);
        receipt.count_undelivered(outgoing.undelivered);
        if sorted.is_err() || outgoing.records.is_empty() {
            receipt.settle(sorted.clone());
            return sorted;
        }
        // Whatever of this batch went earlier has been acknowledged already.
        Ok(self.client.produce(&batch, &mut outgoing.records, Some(receipt))?)
    }
}
