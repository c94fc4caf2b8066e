//! The options that choose and set up the destination.

use super::option::{OUTPUT_FILE, PRODUCER};
use super::{ConfigError, Options};
use crate::producer::Settings;

pub fn producer_settings(options: &Options) -> Result<Settings, ConfigError> {
    match options.get(&PRODUCER)?.as_str() {
        "stdout" => Ok(Settings::Stdout),
        "file" => match options.get(&OUTPUT_FILE)? {
            Some(path) => Ok(Settings::File(path)),
            None => Err(options.invalid(&PRODUCER, "the file producer needs output_file=PATH")),
        },
        "none" => Ok(Settings::None),
        _ => Err(options.invalid(&PRODUCER, "this version's producers are stdout, file, kafka and none")),
    }
}
