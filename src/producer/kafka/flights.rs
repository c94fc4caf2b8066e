//! The batches that librdkafka is sending, and the callbacks through which it reports on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::failure::{Failure, Kind};
use crate::producer::{Cancel, Receipt};

const SILENCE_BEFORE_WARNING: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Flights {
    servers: String,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    flights: BTreeMap<usize, Flight>,
    next_id: usize,
    size_bytes: usize,
    /// The first failure. The client is of no use after it.
    failure: Option<Failure>,
    /// Why the brokers last turned our login away.
    login_refusal: Option<String>,
    /// When to warn, if no message is acknowledged before.
    overdue_at: Instant,
    has_purged: bool,
    outage_logged_at: Option<Instant>,
}

/// Messages that were handed over together.
struct Flight {
    /// librdkafka reads these bytes in place. So a flight is removed only when all its messages are acknowledged;
    /// after a failure it stays until the client is destroyed.
    _values: Arc<Vec<u8>>,
    size_bytes: usize,
    unacknowledged: usize,
    receipt: Option<Receipt>,
}

impl Flights {
    pub fn new(servers: &str) -> Self {
        let state = State {
            flights: BTreeMap::new(),
            next_id: 0,
            size_bytes: 0,
            failure: None,
            login_refusal: None,
            overdue_at: Instant::now(),
            has_purged: false,
            outage_logged_at: None,
        };
        Self { servers: servers.into(), state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Keeps `values` alive until `count` messages that carry the returned id are acknowledged.
    pub fn begin(&self, values: &Arc<Vec<u8>>, count: usize, receipt: Option<Receipt>) -> Result<usize, Failure> {
        let mut state = self.lock();
        if let Some(failure) = state.failure.clone() {
            drop(state);
            receipt.into_iter().for_each(|receipt| receipt.settle(Err(failure.clone().into())));
            return Err(failure);
        }
        if state.flights.is_empty() {
            state.overdue_at = Instant::now() + SILENCE_BEFORE_WARNING;
        }
        let id = state.next_id;
        state.next_id = id.wrapping_add(1);
        // Tombstones have no value, and must be waited for too.
        let size_bytes = values.len() + count;
        state.size_bytes += size_bytes;
        state.flights.insert(id, Flight { _values: Arc::clone(values), size_bytes, unacknowledged: count, receipt });
        Ok(id)
    }

    /// Waits until at most this much is unacknowledged. A failure shows only if it has cost a message.
    pub fn wait(&self, size_bytes_max: usize, cancel: &Cancel) -> Result<(), Failure> {
        let mut state = self.lock();
        loop {
            match &state.failure {
                Some(failure) if !state.flights.is_empty() => return Err(failure.clone()),
                _ if state.size_bytes <= size_bytes_max => return Ok(()),
                _ if cancel.is_raised() => return Err(Failure::CANCELLED),
                _ => {}
            }
            state = self.changed.wait_timeout(state, Cancel::CHECK_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Fails every open receipt, now and later, with the first failure, which it returns.
    pub fn fail(&self, failure: impl FnOnce() -> Failure) -> Failure {
        let mut state = self.lock();
        if let Some(first) = &state.failure {
            return first.clone();
        }
        let failure = state.failure.insert(failure()).clone();
        let receipts: Vec<_> = state.flights.values_mut().filter_map(|flight| flight.receipt.take()).collect();
        drop(state);
        self.changed.notify_all();
        receipts.into_iter().for_each(|receipt| receipt.settle(Err(failure.clone().into())));
        failure
    }

    /// Whether the client has discarded messages, with no failure to say why.
    pub fn has_unexplained_purge(&self) -> bool {
        let state = self.lock();
        state.has_purged && state.failure.is_none()
    }

    /// Fails if the brokers are there but will not talk to us, which waiting cannot mend.
    pub fn check_login(&self) -> Result<(), Failure> {
        let Some(reason) = self.lock().login_refusal.clone() else { return Ok(()) };
        let text = format!("cannot log in to Kafka: {reason}; check the kafka.sasl.* and kafka.ssl.* settings");
        Err(Failure::new(Kind::Permanent, text))
    }

    /// A broker that hangs, or lacks replicas, causes no error for a long time.
    pub fn warn_if_overdue(&self) {
        let mut state = self.lock();
        if !state.flights.is_empty() && state.failure.is_none() && state.overdue_at < Instant::now() {
            self.log_outage_in(&mut state, "messages are not being acknowledged");
        }
    }

    pub fn log_outage(&self, cause: &str) {
        self.log_outage_in(&mut self.lock(), cause);
    }

    pub fn note_answer(&self) {
        self.note_answer_in(&mut self.lock());
    }

    fn log_outage_in(&self, state: &mut State, cause: &str) {
        if state.outage_logged_at.is_none_or(|logged| logged.elapsed() > WARNING_INTERVAL) {
            state.outage_logged_at = Some(Instant::now());
            tracing::warn!("waiting for Kafka at {}: {cause}", self.servers);
        }
    }

    fn note_answer_in(&self, state: &mut State) {
        state.login_refusal = None;
        state.overdue_at = Instant::now() + SILENCE_BEFORE_WARNING;
        if state.outage_logged_at.take().is_some() {
            tracing::info!("Kafka at {} answers again", self.servers);
        }
    }

    fn acknowledge(&self, id: usize) {
        let mut state = self.lock();
        let Some(flight) = state.flights.get_mut(&id) else { return };
        flight.unacknowledged -= 1;
        if flight.unacknowledged > 0 {
            return;
        }
        let Some(flight) = state.flights.remove(&id) else { return };
        state.size_bytes -= flight.size_bytes;
        self.note_answer_in(&mut state);
        drop(state);
        self.changed.notify_all();
        flight.receipt.into_iter().for_each(|receipt| receipt.settle(Ok(())));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProducerContext for Flights {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, id: usize) {
        let (error, message) = match outcome {
            Ok(message) if message.offset() >= 0 => return self.acknowledge(id),
            // With no offset, librdkafka has only inferred delivery from the success of a later request.
            Ok(message) => {
                let text = format!("Kafka did not confirm a message for {}", message.topic());
                return drop(self.fail(|| Failure::new(Kind::Transient, text)));
            }
            Err(refusal) => refusal,
        };
        match error.rdkafka_error_code().unwrap_or(Code::Fail) {
            // These follow from a fatal error, a failed transaction or dropping the client, and would hide the cause.
            Code::PurgeQueue | Code::PurgeInflight | Code::Fatal => self.lock().has_purged = true,
            code => drop(self.fail(|| Failure::of(code, &format!("Kafka refused a message for {}", message.topic())))),
        }
    }
}

impl ClientContext for Flights {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Failures reach the log by other ways, if they last. The gapless setting is our choice, not the user's.
        let is_news = !matches!(facility, "FAIL" | "FATAL" | "ERROR" | "GETPID" | "TERMINATE" | "TXNERR")
            && !message.contains("enable.gapless.guarantee");
        if is_news && level as i32 <= RDKafkaLogLevel::Warning as i32 {
            tracing::warn!("Kafka client: {message}");
        } else {
            tracing::debug!("Kafka client: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Fail);
        // A broker that stops in the middle of a login causes the same codes.
        let is_refusal = ["Authentication failed", "Unsupported SASL mechanism", "certificate verify failed"]
            .iter()
            .any(|words| reason.contains(words));
        if is_refusal {
            self.lock().login_refusal = Some(reason.into());
        }
        match code {
            Code::BrokerTransportFailure | Code::Resolve | Code::Authentication | Code::SSL => self.log_outage(reason),
            _ => tracing::debug!("Kafka client: {reason}"),
        }
    }
}
