//! Asks the brokers for a topic's partitions and size limit.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::Client;
use super::failure::{Failure, Kind};
use crate::producer::Cancel;

pub(super) type Admin = AdminClient<DefaultClientContext>;

const NAME_BYTES_MAX: usize = 249;
/// A metadata request cannot be cancelled, so this bounds how long a stop waits for one.
pub(super) const METADATA_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const CONFIG_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the brokers get to create a topic, and to tell each other of it.
const CREATION_TIME_MAX: Duration = Duration::from_secs(30);
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// Says what is wrong with a name that Kafka would refuse.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    if name.bytes().all(is_legal) && name.len() <= NAME_BYTES_MAX && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    Err(format!("{name:?} is not a legal Kafka topic, which has up to {NAME_BYTES_MAX} of a-z A-Z 0-9 . _ -"))
}

pub(super) struct Partitions {
    pub count: u32,
    /// A broker that is up and knows the topic, even if it is new.
    pub leader: Option<i32>,
}

/// Waits for as long as the brokers are down.
pub(super) fn partitions(client: &Client, name: &str, cancel: &Cancel) -> Result<Partitions, Failure> {
    check_topic_name(name).map_err(|problem| {
        Failure::new(Kind::TopicRefused, format!("{problem}; exclude its table with filter, or change kafka_topic"))
    })?;
    let started = Instant::now();
    let mut missing_since = None;
    while !cancel.is_raised() {
        let code = match ask_partitions(client, name) {
            Ok(partitions) => {
                client.flights().note_answer();
                return Ok(partitions);
            }
            Err(code) => code,
        };
        client.flights().check_login()?;
        let failure = Failure::of(code, &format!("cannot use the topic {name}"));
        if failure.kind == Kind::TopicRefused {
            return Err(failure);
        }
        missing_since = (code == Code::UnknownTopicOrPartition).then(|| missing_since.unwrap_or_else(Instant::now));
        if missing_since.is_some_and(|since: Instant| since.elapsed() > CREATION_TIME_MAX) {
            let text = format!("the Kafka topic {name} does not exist, and the broker does not create it; create it");
            return Err(Failure::new(Kind::TopicRefused, text));
        }
        if started.elapsed() > PATIENCE {
            client.flights().log_outage(failure.text());
        }
        thread::sleep(Cancel::CHECK_INTERVAL);
    }
    Err(Failure::CANCELLED)
}

fn ask_partitions(client: &Client, name: &str) -> Result<Partitions, Code> {
    let metadata = client.metadata(name, METADATA_TIMEOUT);
    let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::Fail))?;
    let topic = metadata.topics().iter().find(|topic| topic.name() == name).ok_or(Code::UnknownTopicOrPartition)?;
    let leader = topic.partitions().iter().map(|partition| partition.leader()).find(|&id| id >= 0);
    match (topic.error(), u32::try_from(topic.partitions().len())) {
        (Some(error), _) => Err(error.into()),
        (None, Ok(count @ 1..)) => Ok(Partitions { count, leader }),
        (None, _) => Err(Code::LeaderNotAvailable),
    }
}

/// The topic's `max.message.bytes`. Brokers before 0.11 cannot tell it, and others only with the right DescribeConfigs.
pub(super) fn message_bytes_max(admin: &Admin, name: &str, broker: Option<i32>, cancel: &Cancel) -> Option<usize> {
    setting(admin, name, "max.message.bytes", broker, cancel)?.parse().ok()
}

pub(super) fn setting(admin: &Admin, name: &str, key: &str, broker: Option<i32>, cancel: &Cancel) -> Option<String> {
    let topic = [ResourceSpecifier::Topic(name)];
    let options = AdminOptions::new().broker_id(broker).request_timeout(Some(CONFIG_TIMEOUT));
    answer(admin.describe_configs(&topic, &options), cancel)?.ok()?.pop()?.ok()?.get(key)?.value.clone()
}

/// The admin client's own thread completes its futures, so no runtime is needed. `None` if cancelled.
pub(super) fn answer<T>(request: impl Future<Output = T>, cancel: &Cancel) -> Option<T> {
    let mut request = pin!(request);
    while !cancel.is_raised() {
        if let Poll::Ready(answer) = request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Some(answer);
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}
