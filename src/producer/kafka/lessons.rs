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
    /// By topic and size. The bytes will not do, since they may hold the time or a random value.
    refusals: HashMap<(String, usize), Failure>,
}

impl Lessons {
    pub fn shape(&self) -> Option<Shape> {
        self.0.lock().unwrap().shape
    }

    pub fn note_shape(&self, shape: Shape) {
        self.0.lock().unwrap().shape = Some(shape);
    }

    pub fn refusal(&self, topic: &str, size_bytes: usize) -> Option<Failure> {
        self.0.lock().unwrap().refusals.get(&(topic.into(), size_bytes)).cloned()
    }

    pub fn note_refusal(&self, topic: &str, size_bytes: usize, failure: Failure) {
        self.0.lock().unwrap().refusals.insert((topic.into(), size_bytes), failure);
    }

    /// After a commit, so that a later message of the same size gets its own try.
    pub fn forget_refusals(&self) {
        self.0.lock().unwrap().refusals.clear();
    }
}
