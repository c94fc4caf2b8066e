//! The options of the `http` and `exec` producers.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::config::Secret;
use crate::config::declaration::{Group, Opt, declare};

declare! {
    "The http and exec producers" {
        /// Where the `http` producer posts. Its path and query may have `%{database}`, `%{table}` and `%{type}`. Any
        /// `http_header.NAME` adds the header `NAME`.
        HTTP_URL: Option<Secret> = "http_url", shown_as("TEMPLATE");
        /// The most messages in one request. With 1, each body is one JSON object.
        HTTP_BATCH_MESSAGES: NonZeroUsize = "http_batch_messages", default("10000");
        /// The most bytes in one request. A larger message travels alone.
        HTTP_BATCH_BYTES: NonZeroUsize = "http_batch_bytes", default("1000000");
        /// A larger message counts as too large. Without it, that takes the server's answer 413.
        HTTP_MESSAGE_BYTES: Option<NonZeroUsize> = "http_message_bytes";
        /// How long a request may take before it is sent again.
        HTTP_TIMEOUT: Duration = "http_timeout", default("60s");
        /// The shell command that starts the `exec` producer's program. Any `custom_producer.NAME` is passed to it as
        /// the setting `NAME`.
        EXEC_COMMAND: Option<String> = "exec_command", shown_as("COMMAND");
    }
}
