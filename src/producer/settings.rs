//! Which destination to open.

use std::fmt;
use std::path::PathBuf;

use super::kafka::{Kafka, KafkaSettings};
use super::lines::Lines;
use super::{Cancel, MessageBatch, Producer, ProducerError, Receipt};

/// `Display` names the destination, with no secret.
#[derive(Clone, Debug)]
pub enum Settings {
    Stdout,
    File(PathBuf),
    Kafka(KafkaSettings),
    /// Acknowledges everything and keeps nothing.
    None,
}

impl Settings {
    /// Whether the destination needs [`MessageBatch::messages`], with topics and keys, and not only the lines.
    pub fn is_keyed(&self) -> bool {
        match self {
            Self::Kafka(_) => true,
            Self::Stdout | Self::File(_) | Self::None => false,
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Kafka(settings) => settings.fmt(f),
            Self::None => f.write_str("nowhere (producer=none)"),
        }
    }
}

/// Opening a file mends its last line, so only the holder of the lease may call this.
pub fn open(settings: &Settings, cancel: Cancel) -> Result<Box<dyn Producer>, ProducerError> {
    Ok(match settings {
        Settings::Stdout => Box::new(Lines::stdout(cancel)?),
        Settings::File(path) => Box::new(Lines::file(path, cancel)?),
        Settings::Kafka(settings) => Box::new(Kafka::open(settings, cancel)?),
        Settings::None => Box::new(Discard),
    })
}

struct Discard;

impl Producer for Discard {
    fn send(&mut self, _: MessageBatch, receipt: Receipt) -> Result<(), ProducerError> {
        receipt.settle(Ok(()));
        Ok(())
    }
}
