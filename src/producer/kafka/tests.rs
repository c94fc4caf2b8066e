//! Answers that a real broker gives only with rights or versions of its own, played by librdkafka's mock cluster.

use std::sync::{Arc, mpsc};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::RDKafkaApiKey::{InitProducerId, Produce};
use rdkafka::types::RDKafkaRespErr::*;
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::*;
use crate::producer::{Message, Placement};

type Cluster = MockCluster<'static, DefaultProducerContext>;
type Outcome = Result<(), ProducerError>;

fn open(drops_refused_messages: bool) -> (Cluster, Kafka) {
    let cluster = MockCluster::new(1).unwrap();
    let kafka = connect(&cluster, drops_refused_messages);
    (cluster, kafka)
}

fn connect(cluster: &Cluster, drops_refused_messages: bool) -> Kafka {
    let servers = cluster.bootstrap_servers();
    let given = [("bootstrap.servers", servers.as_str())].into();
    Kafka::open(&KafkaSettings::new(&given, "t".into(), drops_refused_messages).unwrap(), Cancel::default()).unwrap()
}

/// Sends the messages a, b and c, and returns where their receipt arrives.
fn send(kafka: &mut Kafka, topic: &str) -> mpsc::Receiver<Outcome> {
    let placement = Placement::Partition(0);
    let message = |at| Message { value: at..at + 1, key: 0..1, placement, ..Message::default() };
    let batch = MessageBatch {
        lines: b"a\nb\nc\n".into(),
        extras: b"k".into(),
        messages: [0, 2, 4].map(message).into(),
        routes: vec![Arc::new(Route { topic: topic.into(), ..Route::default() })],
    };
    let (sender, receiver) = mpsc::channel();
    // The receipt repeats any error.
    let _ = kafka.send(batch, Receipt::new(move |outcome| drop(sender.send(outcome))));
    receiver
}

fn deliver(kafka: &mut Kafka, topic: &str) -> Outcome {
    send(kafka, topic).recv().unwrap()
}

#[test]
fn a_retried_error_costs_nothing_and_a_refused_batch_ends_the_client() {
    let (cluster, mut kafka) = open(false);
    deliver(&mut kafka, "t").unwrap();
    cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS; 2]);
    deliver(&mut kafka, "t").unwrap();

    cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_UNKNOWN]);
    assert!(matches!(deliver(&mut kafka, "t"), Err(ProducerError::Transient(_))));
    assert!(matches!(deliver(&mut kafka, "t"), Err(ProducerError::Transient(_))));
}

#[test]
fn a_missing_right_is_permanent_unless_errors_are_ignored() {
    let (cluster, mut kafka) = open(false);
    cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    assert!(matches!(deliver(&mut kafka, "t"), Err(ProducerError::Permanent(text)) if text.contains("grant")));

    let mut kafka = connect(&cluster, true);
    cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    for topic in ["t", "not legal", "u"] {
        deliver(&mut kafka, topic).unwrap();
    }
    let standings: Vec<_> = kafka.topics.iter().map(|topic| topic.standing).collect();
    assert!(standings == [Standing::Dropped, Standing::Dropped, Standing::Proven]);
}

#[test]
fn without_the_right_to_be_idempotent_it_sends_anyway() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.request_errors(InitProducerId, &[RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED]);
    let mut kafka = connect(&cluster, false);
    deliver(&mut kafka, "t").unwrap();
    assert!(!kafka.shape.is_idempotent);
}

#[test]
fn with_the_broker_down_cancelling_and_dropping_abandon_what_waits() {
    let (cluster, mut kafka) = open(false);
    deliver(&mut kafka, "t").unwrap();
    cluster.broker_down(1).unwrap();
    let queued = send(&mut kafka, "t");
    kafka.cancel.raise();
    assert!(matches!(kafka.partition_count("new"), Err(ProducerError::Abandoned)));
    assert!(queued.try_recv().is_err());
    drop(kafka);
    assert!(matches!(queued.try_recv(), Ok(Err(ProducerError::Abandoned))));
}

/// A broker takes any sequence number as a producer's first for a partition, and librdkafka then reports an earlier,
/// refused request as delivered. The mock checks no sequence numbers either.
#[test]
fn a_later_request_never_passes_one_that_must_be_retried() {
    for (is_idempotent, batch_bytes_max) in [(true, 1), (false, 1), (false, 1000)] {
        let (cluster, mut kafka) = open(false);
        kafka.reopen(Shape { is_idempotent, batch_bytes_max }, "").unwrap();
        deliver(&mut kafka, "t").unwrap();
        cluster.broker_round_trip_time(1, Duration::from_millis(10)).unwrap();
        cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION]);
        deliver(&mut kafka, "t").unwrap();
        cluster.request_errors(Produce, &[RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
        for receipt in [send(&mut kafka, "t"), send(&mut kafka, "t")] {
            receipt.recv().unwrap().unwrap();
        }

        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers()).set("group.id", "g");
        let consumer: BaseConsumer =
            config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create().unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset("t", 0, Offset::Offset(0)).unwrap();
        consumer.assign(&partitions).unwrap();
        let stored: Vec<_> = consumer.iter().map_while(Result::ok).map(|record| record.payload().unwrap()[0]).collect();
        assert_eq!(String::from_utf8(stored).unwrap(), "abc".repeat(4), "idempotent: {is_idempotent}");
    }
}
