//! The `file` producer.

use tempfile::TempDir;

use super::{Mistake, Target};
use crate::support::{Proxy, scratch};

pub struct File(TempDir);

impl File {
    pub fn new() -> Self {
        Self(scratch())
    }

    fn flag(&self, name: &str) -> String {
        format!("--output_file={}", self.0.path().join(name).display())
    }
}

impl Target for File {
    fn flags(&self) -> Vec<String> {
        vec!["--producer=file".into(), self.flag("changes.jsonl")]
    }

    fn received(&mut self) -> Vec<String> {
        let text = std::fs::read_to_string(self.0.path().join("changes.jsonl")).unwrap();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(Into::into).collect()
    }

    fn link(&self) -> Option<&Proxy> {
        None
    }

    fn message_bytes_max(&self) -> Option<usize> {
        None
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        None
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new(self.flag("absent/changes.jsonl"), &["absent/changes.jsonl", "create its directory"]))
    }
}
