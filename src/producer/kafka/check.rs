//! Tries the cluster, and changes nothing there.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::admin::{AdminOptions, ResourceSpecifier};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};

use super::KafkaSettings;
use super::client::creation_failure;
use super::topic::Admin;
use crate::producer::ProducerError;

const TIMEOUT: Duration = Duration::from_secs(10);
const EVENT_TIME: Duration = Duration::from_millis(100);

/// A topic with placeholders is not looked for, since only the rows say what it becomes.
pub(in crate::producer) fn check(settings: &KafkaSettings) -> Result<(), ProducerError> {
    let (cluster, topic) = (survey(settings)?, &settings.topic);
    if topic.contains("%{") || cluster.topics().iter().any(|known| known.name() == topic) {
        return Ok(());
    }
    let missing = format!("the Kafka topic {topic} does not exist, or this client may not see it");
    match creates_topics(settings, &cluster) {
        Some(false) => {
            return Err(ProducerError::Permanent(format!("{missing}. Create it, and grant this client Write on it")));
        }
        Some(true) => tracing::warn!("{missing}. The broker would create it, with its default number of partitions"),
        None => tracing::warn!("{missing}. Create it, unless the broker does that by itself"),
    }
    Ok(())
}

/// Asks for all topics, since naming one could create it.
fn survey(settings: &KafkaSettings) -> Result<Metadata, ProducerError> {
    let client: BaseProducer<LastError> =
        settings.admin_config().create_with_context(LastError::default()).map_err(creation_failure)?;
    client.client().fetch_metadata(None, TIMEOUT).map_err(|error| {
        client.poll(EVENT_TIME);
        let cause = client.context().0.lock().unwrap_or_else(PoisonError::into_inner).take();
        ProducerError::Permanent(format!(
            "cannot reach Kafka at {}: {}. Check kafka.bootstrap.servers, kafka.security.protocol, and the \
             kafka.sasl.* and kafka.ssl.* settings",
            settings.servers(),
            cause.unwrap_or_else(|| error.to_string())
        ))
    })
}

/// `None` without the right DescribeConfigs on the cluster.
fn creates_topics(settings: &KafkaSettings, cluster: &Metadata) -> Option<bool> {
    let admin: Admin = settings.admin_config().create().ok()?;
    let broker = [ResourceSpecifier::Broker(cluster.brokers().first()?.id())];
    let answer = admin.describe_configs(&broker, &AdminOptions::new().request_timeout(Some(TIMEOUT)));
    let resources = tokio::runtime::Builder::new_current_thread().build().ok()?.block_on(answer);
    resources.ok()?.pop()?.ok()?.get("auto.create.topics.enable")?.value.as_ref()?.parse().ok()
}

/// A request only times out. The reason comes by this way.
#[derive(Default)]
struct LastError(Mutex<Option<String>>);

impl ClientContext for LastError {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        tracing::debug!("Kafka client: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason.into());
        }
    }
}

impl ProducerContext for LastError {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
