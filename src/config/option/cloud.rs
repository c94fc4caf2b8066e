//! The options of the producers for AWS and Google Cloud.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use crate::config::declaration::{Group, Opt, declare};

declare! {
    "Kinesis" {
        /// The name or ARN of the stream.
        KINESIS_STREAM: Option<String> = "kinesis_stream", shown_as("TEMPLATE");
        /// Send the MD5 of each partition key, in hexadecimal, in place of the key.
        KINESIS_MD5_KEYS: bool = "kinesis_md5_keys", default("false");
        /// The service's address, in place of the region's own.
        KINESIS_SERVICE_ENDPOINT: Option<String> = "kinesis_service_endpoint", shown_as("URL");
        /// The region. The default is that of the ARN, or else the AWS SDK's.
        KINESIS_SIGNING_REGION: Option<String> = "kinesis_signing_region", shown_as("REGION");
    }

    "SQS" {
        /// The URL of the queue. One that ends in `.fifo` gets group and deduplication ids.
        SQS_QUEUE_URI: Option<String> = "sqs_queue_uri", shown_as("TEMPLATE");
        /// The service's address, in place of the region's own.
        SQS_SERVICE_ENDPOINT: Option<String> = "sqs_service_endpoint", shown_as("URL");
        /// The region. The default is that of the queue's URL, or else the AWS SDK's.
        SQS_SIGNING_REGION: Option<String> = "sqs_signing_region", shown_as("REGION");
    }

    "SNS" {
        /// The ARN of the topic. One that ends in `.fifo` gets group and deduplication ids.
        SNS_TOPIC: Option<String> = "sns_topic", shown_as("TEMPLATE");
        /// The message attributes to send, out of `database` and `table`.
        SNS_ATTRS: Vec<String> = "sns_attrs";
        /// The service's address, in place of the region's own.
        SNS_SERVICE_ENDPOINT: Option<String> = "sns_service_endpoint", shown_as("URL");
        /// The region. The default is that of the ARN.
        SNS_SIGNING_REGION: Option<String> = "sns_signing_region", shown_as("REGION");
    }

    "Pub/Sub" {
        /// The Google Cloud project that holds the topics.
        PUBSUB_PROJECT_ID: Option<String> = "pubsub_project_id", shown_as("ID");
        /// Another name for `pubsub_project_id`.
        PUBSUB_PLATFORM_ID: Option<String> = "pubsub_platform_id", shown_as("ID");
        /// The topic.
        PUBSUB_TOPIC: String = "pubsub_topic", shown_as("TEMPLATE"), default("maxwell");
        /// The topic for DDL. Without it, DDL goes where its table's rows do.
        DDL_PUBSUB_TOPIC: Option<String> = "ddl_pubsub_topic", shown_as("TEMPLATE");
        /// The ordering key, such as `%{database}.%{table}`. Without it, messages have no order.
        PUBSUB_MESSAGE_ORDERING_KEY: Option<String> = "pubsub_message_ordering_key", shown_as("TEMPLATE");
        /// The service's address, such as a region's, in place of the global one.
        PUBSUB_SERVICE_ENDPOINT: Option<String> = "pubsub_service_endpoint", shown_as("URL");
        /// An emulator, which is reached with no TLS and no credentials.
        PUBSUB_EMULATOR: Option<String> = "pubsub_emulator", shown_as("HOST:PORT");
        /// The most bytes in one call. A larger message goes alone.
        PUBSUB_REQUEST_BYTES_THRESHOLD: NonZeroUsize = "pubsub_request_bytes_threshold", default("1000000");
        /// The most messages in one call, up to 1000.
        PUBSUB_MESSAGE_COUNT_BATCH_SIZE: NonZeroUsize = "pubsub_message_count_batch_size", default("1000");
        /// The pause after a call has failed.
        PUBSUB_RETRY_DELAY: Duration = "pubsub_retry_delay", default("100ms");
        /// What each further failure multiplies that pause by.
        PUBSUB_RETRY_DELAY_MULTIPLIER: String = "pubsub_retry_delay_multiplier", shown_as("FACTOR"), default("1.3");
        /// The longest such pause.
        PUBSUB_MAX_RETRY_DELAY: NonZeroU32 = "pubsub_max_retry_delay", shown_as("SECONDS"), default("60");
        /// How long a call may go unanswered before the connection is made anew.
        PUBSUB_INITIAL_RPC_TIMEOUT: NonZeroU32 = "pubsub_initial_rpc_timeout", shown_as("SECONDS"), default("60");
        /// What each timeout in a row multiplies that time by.
        PUBSUB_RPC_TIMEOUT_MULTIPLIER: String = "pubsub_rpc_timeout_multiplier", shown_as("FACTOR"), default("1");
        /// The longest that it gets.
        PUBSUB_MAX_RPC_TIMEOUT: NonZeroU32 = "pubsub_max_rpc_timeout", shown_as("SECONDS"), default("600");
        /// Stop once every call has failed for this long. Without it, there is no limit.
        PUBSUB_TOTAL_TIMEOUT: Option<NonZeroU32> = "pubsub_total_timeout", shown_as("SECONDS");
    }

    "BigQuery" {
        /// The Google Cloud project that holds the dataset.
        BIGQUERY_PROJECT_ID: Option<String> = "bigquery_project_id", shown_as("ID");
        /// The dataset that holds the table.
        BIGQUERY_DATASET: Option<String> = "bigquery_dataset", shown_as("NAME");
        /// A table with a column for each key of the messages.
        BIGQUERY_TABLE: Option<String> = "bigquery_table", shown_as("TEMPLATE");
        /// An emulator of the Storage Write API, which is reached with no TLS and no credentials.
        BIGQUERY_EMULATOR: Option<String> = "bigquery_emulator", shown_as("HOST:PORT");
    }
}
