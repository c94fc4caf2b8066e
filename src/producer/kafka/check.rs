//! Tries the cluster, and changes nothing there.

use super::KafkaSettings;
use crate::producer::ProducerError;

pub(in crate::producer) fn check(_settings: &KafkaSettings) -> Result<(), ProducerError> {
    Err(ProducerError::Permanent("this version cannot check Kafka".into()))
}
