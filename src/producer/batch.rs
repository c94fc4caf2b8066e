//! Encoded messages, as a producer gets them.

use std::ops::Range;
use std::sync::Arc;

/// Messages in binlog order. Their bytes share two buffers, so a message costs no allocation.
#[derive(Debug, Default)]
pub struct MessageBatch {
    /// Every message, each followed by a line feed.
    pub lines: Vec<u8>,
    /// Record keys and dead letters. Empty for a destination that takes plain lines.
    pub extras: Vec<u8>,
    /// Empty for a destination that takes plain lines.
    pub messages: Vec<Message>,
    /// The routes that `messages` refer to. One route may be listed more than once.
    pub routes: Vec<Arc<Route>>,
}

/// One message of a destination that has topics and keys.
#[derive(Clone, Debug)]
pub struct Message {
    /// In [`MessageBatch::lines`], without the line feed. Empty for a tombstone, whose value is null.
    pub value: Range<usize>,
    /// In [`MessageBatch::extras`].
    pub key: Range<usize>,
    /// In [`MessageBatch::extras`]: what goes to the dead letter topic if the value is too large. Empty without one.
    pub dead_letter: Range<usize>,
    /// An index into [`MessageBatch::routes`].
    pub route: u32,
    pub placement: Placement,
}

impl Message {
    pub fn into_tombstone(self) -> Self {
        Self { value: 0..0, dead_letter: 0..0, ..self }
    }
}

/// Which of its topic's partitions a message goes to. The partition stage leaves only `Partition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Hash(i32),
    EveryPartition,
    Partition(u32),
}

/// Where the messages of one table and type go.
#[derive(Debug, PartialEq, Eq)]
pub struct Route {
    /// The topic, or what stands for one at this destination: a key, a subject or a URL.
    pub topic: String,
    pub dead_letter_topic: Option<String>,
    /// `database.table`, for errors.
    pub origin: String,
}

impl MessageBatch {
    pub fn size_bytes(&self) -> usize {
        self.lines.len() + self.extras.len() + size_of_val(self.messages.as_slice())
    }
}
