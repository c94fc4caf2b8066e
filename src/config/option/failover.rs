//! The options of exactly-once delivery and standby nodes.

use crate::config::declaration::{Group, Opt, declare};

declare! {
    "Exactly once, and standby nodes" {
        /// Commit messages and checkpoint in one Kafka transaction, so that a `read_committed` consumer sees each row
        /// once.
        EXACTLY_ONCE: bool = "exactly_once", default("false");
        /// The compacted topic that holds the checkpoint with `exactly_once`. Clients can share it.
        KAFKA_CHECKPOINT_TOPIC: String = "kafka_checkpoint_topic", shown_as("TOPIC"), default("heaviside-checkpoints");
        /// Run as one of several nodes with the same `client_id`: one streams, and the others stand by. With Kafka it
        /// turns `exactly_once` on.
        HA: bool = "ha", default("false");
        /// This node's name, which the others log while it has the lease.
        RAFT_MEMBER_ID: Option<String> = "raft_member_id", shown_as("NAME");
    }
}
