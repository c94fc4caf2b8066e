//! What a transactional producer tells the next one, so that it does not spoil its transaction in the same way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::failure::Failure;
use super::settings::Shape;

#[derive(Clone, Default)]
pub(super) struct Lessons(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    shape: Option<Shape>,
    refusals: HashMap<Attempt, Failure>,
    /// How many messages of each topic and size the open transaction has sent alone.
    counts: HashMap<(String, usize), u32>,
}

/// Tells a message that is sent alone from the others since the last commit, which the next producer sends in the
/// same order. The bytes will not do, since they may hold the time or a random value.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Attempt {
    topic: String,
    size_bytes: usize,
    ordinal: u32,
}

impl Lessons {
    pub fn shape(&self) -> Option<Shape> {
        self.0.lock().unwrap().shape
    }

    pub fn note_shape(&self, shape: Shape) {
        self.0.lock().unwrap().shape = Some(shape);
    }

    pub fn begin_transaction(&self) {
        self.0.lock().unwrap().counts.clear();
    }

    /// Fails as an earlier producer's attempt at this message did.
    pub fn attempt(&self, topic: &str, size_bytes: usize) -> Result<Attempt, Failure> {
        let mut notes = self.0.lock().unwrap();
        let ordinal = *notes.counts.entry((topic.into(), size_bytes)).and_modify(|count| *count += 1).or_default();
        let attempt = Attempt { topic: topic.into(), size_bytes, ordinal };
        notes.refusals.get(&attempt).cloned().map_or(Ok(attempt), Err)
    }

    pub fn note_refusal(&self, attempt: Attempt, failure: Failure) {
        self.0.lock().unwrap().refusals.insert(attempt, failure);
    }

    /// After a commit, from which the ordinals count.
    pub fn forget_refusals(&self) {
        self.0.lock().unwrap().refusals.clear();
    }
}
