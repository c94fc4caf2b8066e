//! What each of Kafka's errors means for the run.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::producer::ProducerError;

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub kind: Kind,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    TooLarge,
    /// The topic takes nothing from us.
    TopicRefused,
    /// The broker cannot be idempotent, or we lack the right.
    NotIdempotent,
    Permanent,
    Transient,
    Cancelled,
}

impl Failure {
    pub const CANCELLED: Self = Self { kind: Kind::Cancelled, text: String::new() };

    pub fn new(kind: Kind, text: String) -> Self {
        Self { kind, text }
    }

    /// `event` says what failed, and the advice for `code` is added to it.
    pub fn of(code: Code, event: &str) -> Self {
        let (kind, advice) = match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                (Kind::TooLarge, "; raise the topic's max.message.bytes, or set kafka.max.request.size to that limit")
            }
            Code::TopicAuthorizationFailed => (Kind::TopicRefused, "; grant this client Write on the topic"),
            Code::InvalidTopic => (Kind::TopicRefused, "; choose another name for the topic"),
            Code::UnsupportedFeature | Code::UnsupportedForMessageFormat | Code::ClusterAuthorizationFailed => {
                (Kind::NotIdempotent, "")
            }
            Code::TransactionalIdAuthorizationFailed => {
                (Kind::Permanent, "; grant this client Write on the transactional ids that begin with heaviside-")
            }
            Code::InvalidTransactionTimeout => (Kind::Permanent, "; lower kafka.transaction.timeout.ms"),
            Code::UnsupportedCompressionType => (Kind::Permanent, "; choose another kafka.compression.type"),
            Code::InvalidTimestamp => (Kind::Permanent, "; check this machine's clock"),
            Code::InvalidRecord | Code::PolicyViolation => (Kind::Permanent, "; the broker's log says why"),
            _ => (Kind::Transient, ""),
        };
        Self { kind, text: format!("{event}: {code}{advice}") }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl From<Failure> for ProducerError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            Kind::TooLarge | Kind::TopicRefused | Kind::Permanent => Self::Permanent(failure.text),
            // A new producer tries each topic with one message, and gives up idempotence if it must.
            Kind::NotIdempotent | Kind::Transient => Self::Transient(failure.text),
            Kind::Cancelled => Self::Abandoned,
        }
    }
}
