//! The log, on standard error.

use std::str::FromStr;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::option::{LOG_FORMAT, LOG_LEVEL};
use crate::config::{ConfigError, Options};

#[derive(Clone, Copy, Default)]
enum Format {
    #[default]
    Text,
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json"),
        }
    }
}

/// Starts a log even if the options are wrong, since it must then say so.
pub(super) fn start(options: Result<Options, ConfigError>) -> Result<Options, ConfigError> {
    let given = || options.as_ref().map_err(Clone::clone);
    let level = given().and_then(|options| options.get(&LOG_LEVEL));
    let format = given().and_then(|options| options.parse::<Format>(&LOG_FORMAT));

    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format.clone().unwrap_or_default() {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    // The clients of other services log whole requests, with rows and credentials.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level.clone().unwrap_or(LevelFilter::INFO));
    tracing_subscriber::registry().with(lines).with(ours).init();
    level.and(format).and(options)
}
