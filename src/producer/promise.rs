//! What a destination gives.

/// The tests hold each producer to this, and `docs/producers.md` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promise {
    pub durability: Durability,
    pub order: Order,
}

/// What an acknowledgement means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The destination passes the message to whoever listens at that moment, and keeps nothing.
    Passed,
    /// The destination keeps the message, as durably as it is set up to.
    Stored,
}

/// Which messages arrive in binlog order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Total,
    /// Those of one topic.
    Topic,
    /// Those of one topic with the same partition or ordering key.
    Key,
    /// Those of one row.
    Row,
    None,
}
