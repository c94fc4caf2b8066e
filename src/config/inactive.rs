//! Maxwell's options that have no effect here, and the answer to each.

/// Options that share one answer.
pub(super) struct Inactive {
    /// Separated by whitespace. A final `*` stands for any ending.
    names: &'static str,
    pub answer: Answer,
    pub reason: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    /// Nothing is lost without the option.
    Note,
    Warning,
    /// Ignoring the option would change or expose the output. It may only be switched off.
    Refusal,
}

impl Inactive {
    const fn new(answer: Answer, names: &'static str, reason: &'static str) -> Self {
        Self { names, answer, reason }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_whitespace()
    }

    pub fn covers(&self, key: &str) -> bool {
        self.names().any(|name| name.strip_suffix('*').map_or(name == key, |stem| key.starts_with(stem)))
    }
}

use Answer::{Note, Refusal, Warning};

/// The first entry that covers a key answers it.
pub(super) const INACTIVE: &[Inactive] = &[
    Inactive::new(Note, "kafka_version", "the client asks each broker which protocol it speaks"),
    Inactive::new(Note, "metrics_jvm", "there is no JVM"),
    Inactive::new(Note, "jgroups_config", "a lease in the state database stands in for JGroups"),
    Inactive::new(Note, "binlog_event_queue_size", "buffer_memory_usage bounds the queues"),
    Inactive::new(Refusal, "ha", "this version has no such mode; without it, a second process waits for the lease"),
    Inactive::new(
        Refusal,
        "custom_producer.factory",
        "Java classes cannot be loaded; pipe producer=stdout to a program",
    ),
    Inactive::new(Refusal, "custom_health.factory", "Java classes cannot be loaded; watch the process's exit status"),
    Inactive::new(
        Refusal,
        "include_dbs exclude_dbs include_tables exclude_tables blacklist_dbs blacklist_tables include_column_values",
        "filter has replaced it, as in `exclude: *.*, include: shop.*`",
    ),
    Inactive::new(
        Refusal,
        "include exclude blacklist",
        "a rule belongs in filter; to continue a line, make a backslash its very last character",
    ),
    Inactive::new(
        Warning,
        "kafka_partition_by kafka_partition_columns kafka_partition_by_fallback",
        "the names now begin with producer_partition",
    ),
    Inactive::new(Warning, "raft_member_id", "this version has no ha mode"),
    Inactive::new(Warning, "producer_ack_timeout", "this version waits for acknowledgements without limit"),
    Inactive::new(
        Warning,
        "metrics_type metrics_prefix metrics_slf4j_interval metrics_age_slo metrics_datadog_type metrics_datadog_host
         metrics_datadog_port metrics_datadog_interval metrics_datadog_tags metrics_datadog_apikey metrics_datadog_site
         metrics_http_port http_port http_bind_address http_path_prefix http_diagnostic http_diagnostic_timeout
         http_config",
        "this version has no metrics and no HTTP server",
    ),
    Inactive::new(
        Warning,
        "kinesis_* sqs_* sns_* nats_* pubsub_* ddl_pubsub_topic bigquery_* rabbitmq_* redis_* custom_producer.*
         custom_producer_*",
        "this version's producers are stdout, file, kafka and none",
    ),
];
