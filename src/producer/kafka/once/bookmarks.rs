//! The compacted topic whose first partition holds each stream's bookmark, keyed by its transactional id.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::seal::Seal;
use crate::producer::kafka::Kafka;
use crate::producer::kafka::client::{Record, creation_failure};
use crate::producer::kafka::failure::{Failure, Kind};
use crate::producer::kafka::topic::{self, CONFIG_TIMEOUT, METADATA_TIMEOUT, PATIENCE};
use crate::producer::{Cancel, Message, MessageBatch, Placement};

const TOPIC_SETTINGS: [(&str, &str); 3] = [
    ("cleanup.policy", "compact"),
    // The segment being written is never compacted.
    ("segment.bytes", "67108864"),
    // A bootstrap may keep thousands of keys in the checkpoint.
    ("max.message.bytes", "8388608"),
];
const BROKERS_DEFAULT: i32 = -1;
/// The search goes backwards in growing steps, since ours is nearly always among the last records.
const FIRST_STEP_OFFSETS: i64 = 256;

pub(super) struct Bookmarks {
    topic: String,
    key: String,
    seal: Seal,
}

impl Bookmarks {
    pub fn new(topic: &str, key: String, seal: Seal) -> Self {
        Self { topic: topic.into(), key, seal }
    }

    /// Creates the topic if it is missing, and checks that it keeps its records.
    pub fn prepare(&self, kafka: &Kafka) -> Result<(), Failure> {
        let Kafka { admin, client, cancel, .. } = kafka;
        let mut new = NewTopic::new(&self.topic, 1, TopicReplication::Fixed(BROKERS_DEFAULT));
        new.config = TOPIC_SETTINGS.into();
        let options = AdminOptions::new().request_timeout(Some(CONFIG_TIMEOUT));
        // A refusal is no fault if the topic is there. With no answer, to ask for it might create it without compaction.
        match topic::answer(admin.create_topics([&new], &options), cancel).ok_or(Failure::CANCELLED)? {
            Ok(outcome) => tracing::debug!("creating the checkpoint topic: {outcome:?}"),
            Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => {}
            Err(error) => return Err(Failure::new(Kind::Transient, format!("cannot create {}: {error}", self.topic))),
        }
        let leader = topic::partitions(client, &self.topic, cancel)?.leader;
        match topic::setting(admin, &self.topic, "cleanup.policy", leader, cancel) {
            Some(policy) if policy != "compact" => Err(Failure::new(
                Kind::Permanent,
                format!(
                    "the Kafka topic {} has cleanup.policy={policy}, so it would drop our checkpoint. Set that to \
                     compact, or name another topic in kafka_checkpoint_topic",
                    self.topic
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Queues `bookmark` in the open transaction.
    pub fn add(&self, kafka: &Kafka, bookmark: &[u8]) -> Result<(), Failure> {
        let bookmark = self.seal.close(bookmark);
        let (value, key) = (0..bookmark.len(), 0..self.key.len());
        let message = Message { value, key, placement: Placement::Partition(0), ..Message::default() };
        let batch = MessageBatch { lines: bookmark, extras: self.key.clone().into(), ..MessageBatch::default() };
        let record = Record { topic: &self.topic, topic_id: 0, message: &message, is_dead_letter: false };
        kafka.client.produce(&batch, &mut [record], None)
    }

    /// The last one that was committed. Earlier producers must be fenced.
    pub fn last(&self, kafka: &Kafka) -> Result<Option<Vec<u8>>, Failure> {
        let mut config = kafka.settings.admin_config();
        // With a rack, a follower might answer that does not have the last bookmark yet.
        config.remove("client.rack");
        let of_all: BaseConsumer =
            config.set("isolation.level", "read_uncommitted").create().map_err(creation_failure)?;
        config
            .set("isolation.level", "read_committed")
            // librdkafka wants a group, though this one is never joined.
            .set("group.id", &self.key)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().map_err(creation_failure)?;

        let written = self.offsets(&of_all, 0, kafka)?;
        // Another stream's open transaction hides all that follows its first record, perhaps ours too.
        self.offsets(&consumer, written.end, kafka)?;
        let (mut until, mut step) = (written.end, FIRST_STEP_OFFSETS);
        while until > written.start {
            let from = written.start.max(until.saturating_sub(step));
            if let Some(found) = self.last_in(from..until, &consumer, kafka)? {
                return Ok(self.seal.open(&found));
            }
            (until, step) = (from, step.saturating_mul(8));
        }
        Ok(None)
    }

    /// The offsets that `consumer` may read, once they reach `end`.
    fn offsets(&self, consumer: &BaseConsumer, end: i64, kafka: &Kafka) -> Result<Range<i64>, Failure> {
        let started = Instant::now();
        loop {
            match consumer.fetch_watermarks(&self.topic, 0, METADATA_TIMEOUT) {
                Ok((low, high)) if high >= end => return Ok(low..high),
                Ok(_) => self.keep_waiting(Code::ConcurrentTransactions, started, kafka)?,
                Err(error) => self.keep_waiting(error.rdkafka_error_code().unwrap_or(Code::Fail), started, kafka)?,
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn last_in(&self, offsets: Range<i64>, consumer: &BaseConsumer, kafka: &Kafka) -> Result<Option<Vec<u8>>, Failure> {
        let mut start = TopicPartitionList::new();
        let assigned = start.add_partition_offset(&self.topic, 0, Offset::Offset(offsets.start));
        let assigned = assigned.and_then(|()| consumer.assign(&start));
        assigned.map_err(|error| Failure::new(Kind::Transient, format!("cannot read {}: {error}", self.topic)))?;
        let (mut found, started) = (None, Instant::now());
        loop {
            match consumer.poll(Cancel::CHECK_INTERVAL) {
                Some(Ok(record)) if record.offset() >= offsets.end => return Ok(found),
                Some(Ok(record)) if record.key() == Some(self.key.as_bytes()) => {
                    found = Some(record.payload().unwrap_or_default().to_vec());
                }
                Some(Ok(_)) => {}
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(found),
                Some(Err(error)) => {
                    self.keep_waiting(error.rdkafka_error_code().unwrap_or(Code::Fail), started, kafka)?
                }
                None => self.keep_waiting(Code::RequestTimedOut, started, kafka)?,
            }
        }
    }

    /// Fails unless `obstacle` may go by itself.
    fn keep_waiting(&self, obstacle: Code, since: Instant, kafka: &Kafka) -> Result<(), Failure> {
        let text = || format!("cannot read our checkpoint from the topic {}: {obstacle}", self.topic);
        match obstacle {
            _ if kafka.cancel.is_raised() => return Err(Failure::CANCELLED),
            Code::TopicAuthorizationFailed => {
                return Err(Failure::new(Kind::Permanent, text() + "; grant this client Read on the topic"));
            }
            _ if since.elapsed() > PATIENCE => kafka.client.flights().log_outage(&text()),
            _ => {}
        }
        Ok(())
    }
}
