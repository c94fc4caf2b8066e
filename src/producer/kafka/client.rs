//! One librdkafka producer, the thread that collects its reports, and the hand-over of messages in batches.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::bindings::{
    rd_kafka_last_error, rd_kafka_message_t, rd_kafka_produce_batch, rd_kafka_topic_destroy, rd_kafka_topic_new,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::failure::{Failure, Kind};
use super::flights::Flights;
use super::settings::{KafkaSettings, Shape};
use crate::producer::{Cancel, Message, MessageBatch, Placement, Receipt};

/// Leaves the choice to the client's partitioner.
const ANY_PARTITION: i32 = -1;

/// A message of a batch, or its dead letter, on its way to a topic.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub topic: &'a str,
    /// The same for records of the same topic, and cheaper to compare.
    pub topic_id: usize,
    pub message: &'a Message,
    pub is_dead_letter: bool,
}

impl Record<'_> {
    pub fn key<'b>(&self, batch: &'b MessageBatch) -> &'b [u8] {
        &batch.extras[self.message.key.clone()]
    }

    pub fn value<'b>(&self, batch: &'b MessageBatch) -> &'b [u8] {
        if self.is_dead_letter {
            &batch.extras[self.message.dead_letter.clone()]
        } else {
            &batch.lines[self.message.value.clone()]
        }
    }

    fn destination(&self) -> (usize, i32) {
        match self.message.placement {
            _ if self.is_dead_letter => (self.topic_id, ANY_PARTITION),
            Placement::Partition(partition) => (self.topic_id, partition.cast_signed()),
            Placement::Hash(_) | Placement::EveryPartition => unreachable!("the partition stage places every message"),
        }
    }
}

/// Dropping it discards whatever is not sent yet.
pub(super) struct Client {
    producer: Arc<BaseProducer<Flights>>,
    stop: Cancel,
    poller: Option<JoinHandle<()>>,
}

impl Client {
    pub fn open(settings: &KafkaSettings, shape: Shape) -> Result<Self, Failure> {
        let producer = settings.producer_config(shape).create_with_context(Flights::new(settings.servers()));
        let producer = Arc::new(producer.map_err(creation_failure)?);
        let stop = Cancel::default();
        let poll = {
            let (producer, stop) = (Arc::clone(&producer), stop.clone());
            move || collect_reports(&producer, &stop)
        };
        let poller = thread::Builder::new().name("kafka".into()).spawn(poll);
        let poller =
            poller.map_err(|error| Failure::new(Kind::Permanent, format!("cannot start a thread: {error}")))?;
        Ok(Self { producer, stop, poller: Some(poller) })
    }

    pub fn flights(&self) -> &Flights {
        self.producer.context()
    }

    /// For the calls that begin and end transactions.
    pub fn native(&self) -> &BaseProducer<Flights> {
        &self.producer
    }

    pub fn has_met_cluster(&self, timeout: Duration) -> bool {
        self.producer.client().fetch_cluster_id(timeout).is_some()
    }

    /// Also teaches this client the topic's partitions, and creates the topic if the broker does that.
    pub fn metadata(&self, topic: &str, timeout: Duration) -> KafkaResult<Metadata> {
        self.producer.client().fetch_metadata(Some(topic), timeout)
    }

    /// Queues `records`, which must not be empty, and settles `receipt` once all of them are acknowledged.
    pub fn produce(
        &self,
        batch: &MessageBatch,
        records: &mut [Record],
        receipt: Option<Receipt>,
    ) -> Result<(), Failure> {
        // The sort is stable, so each partition keeps its order.
        records.sort_by_key(Record::destination);
        let values = Arc::new(gather(batch, records));
        let id = self.flights().begin(&values, records.len(), receipt)?;
        let (mut rest, mut messages) = (values.as_slice(), Vec::with_capacity(records.len()));
        for run in records.chunk_by(|a, b| a.destination() == b.destination()) {
            messages.clear();
            messages.extend(run.iter().map(|record| {
                let value = rest.split_off(..record.value(batch).len()).expect("every value was gathered");
                native_message(record.key(batch), value, id)
            }));
            #[allow(unsafe_code)]
            // SAFETY: The payloads point into `values` and carry `id`. `Flights` holds that buffer, which nothing can
            // change through an `Arc` that is shared, until each of them has been reported as delivered. Failing
            // that, it holds it for as long as it lives, and rdkafka drops its context after destroying the client.
            let queued = unsafe { self.enqueue(run[0].topic, run[0].destination().1, &mut messages) };
            queued.map_err(|code| {
                let (code, reason) = self.producer.client().fatal_error().unwrap_or((code, "the client".into()));
                self.flights().fail(|| Failure::of(code, &format!("cannot send to {} ({reason})", run[0].topic)))
            })?;
        }
        Ok(())
    }

    /// rdkafka's safe `send` copies each message and looks its topic up again. `docs/producers.md` has the figures.
    ///
    /// # Safety
    ///
    /// Each message's key must be valid during the call, and its payload until its delivery report has been served or
    /// the client is destroyed.
    #[allow(unsafe_code)]
    unsafe fn enqueue(&self, topic: &str, partition: i32, messages: &mut [rd_kafka_message_t]) -> Result<(), Code> {
        let name = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
        let count = i32::try_from(messages.len()).map_err(|_| Code::QueueFull)?;
        // SAFETY: The client and the name outlive the calls, the topic handle is checked and released once, and `count`
        // is the array's length. With no flags, librdkafka neither writes to a payload nor frees it.
        unsafe {
            let topic = rd_kafka_topic_new(self.producer.client().native_ptr(), name.as_ptr(), ptr::null_mut());
            if topic.is_null() {
                return Err(rd_kafka_last_error().into());
            }
            rd_kafka_produce_batch(topic, partition, 0, messages.as_mut_ptr(), count);
            rd_kafka_topic_destroy(topic);
        }
        messages.iter().find(|message| message.err != NO_ERROR).map_or(Ok(()), |message| Err(message.err.into()))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stop.raise();
        if let Some(poller) = self.poller.take() {
            let _ = poller.join();
        }
    }
}

pub(super) fn creation_failure(error: KafkaError) -> Failure {
    let cause = match error {
        KafkaError::ClientCreation(cause) if cause.contains("GSSAPI") => {
            "Kerberos is not built in; set kafka.sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".into()
        }
        KafkaError::ClientCreation(cause) | KafkaError::ClientConfig(_, cause, ..) => cause,
        other => other.to_string(),
    };
    Failure::new(Kind::Permanent, format!("the kafka.* settings do not work: {cause}"))
}

/// librdkafka reads one partition's values at a time, when they have left the cache. Scattered over the batch, each would
/// stall it, which costs more than this copy of bytes that were just written.
fn gather(batch: &MessageBatch, records: &[Record]) -> Vec<u8> {
    let mut values = Vec::with_capacity(records.iter().map(|record| record.value(batch).len()).sum());
    records.iter().for_each(|record| values.extend_from_slice(record.value(batch)));
    values
}

/// An empty `value` becomes null, which is what compaction takes for a tombstone.
fn native_message(key: &[u8], value: &[u8], flight_id: usize) -> rd_kafka_message_t {
    rd_kafka_message_t {
        err: NO_ERROR,
        rkt: ptr::null_mut(),
        partition: ANY_PARTITION,
        payload: if value.is_empty() { ptr::null_mut() } else { value.as_ptr().cast_mut().cast() },
        len: value.len(),
        key: key.as_ptr().cast_mut().cast(),
        key_len: key.len(),
        offset: 0,
        _private: ptr::without_provenance_mut::<c_void>(flight_id),
    }
}

fn collect_reports(producer: &BaseProducer<Flights>, stop: &Cancel) {
    while !stop.is_raised() {
        // A refused batch is fatal too. Its own report, which says more, gets one more poll to arrive.
        let fatal = producer.client().fatal_error();
        producer.poll(Cancel::CHECK_INTERVAL);
        match fatal {
            Some((code, reason)) => drop(producer.context().fail(|| Failure::of(code, &format!("Kafka: {reason}")))),
            None if producer.context().has_unexplained_purge() => explain_purge(producer),
            None => producer.context().warn_if_overdue(),
        }
    }
}

/// A failed transaction tells its cause only to the next call about transactions, which then does nothing else.
fn explain_purge(producer: &BaseProducer<Flights>) {
    if let Err(KafkaError::Transaction(error)) = producer.begin_transaction()
        && error.txn_requires_abort()
    {
        producer.context().fail(|| Failure::of(error.code(), &format!("Kafka: {}", error.string())));
    }
}
