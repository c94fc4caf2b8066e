//! What a producer with transactions commits beside the messages.

/// Writes out how far the stream has come. Of the many that are offered, only those that are committed are called.
pub type Bookmark = Box<dyn FnOnce() -> Vec<u8> + Send>;
