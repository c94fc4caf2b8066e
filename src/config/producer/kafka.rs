//! The options that choose and set up the destination.

use super::names::KAFKA_PREFIX;
use super::option::{
    DDL_KAFKA_TOPIC, DEAD_LETTER_TOPIC, IGNORE_PRODUCER_ERROR, KAFKA_TOPIC, OUTPUT_FILE, PRODUCER, ROUTE,
};
use super::{ConfigError, Options};
use crate::producer::{KafkaSettings, Settings, check_topic_name};
use crate::stage::partition::Template;
use crate::stage::rules::Routes;

pub fn producer_settings(options: &Options) -> Result<Settings, ConfigError> {
    match options.get(&PRODUCER)?.as_str() {
        "stdout" => Ok(Settings::Stdout),
        "file" => match options.get(&OUTPUT_FILE)? {
            Some(path) => Ok(Settings::File(path)),
            None => Err(options.invalid(&PRODUCER, "the file producer needs output_file=PATH")),
        },
        "kafka" => kafka_settings(options).map(Settings::Kafka),
        "none" => Ok(Settings::None),
        _ => Err(options.invalid(&PRODUCER, "this version's producers are stdout, file, kafka and none")),
    }
}

fn kafka_settings(options: &Options) -> Result<KafkaSettings, ConfigError> {
    // A template that no table can make legal is refused now, and not at the first row.
    let check = |template: Template| check_topic_name(&template.expand("database", "table", "type"));
    check(options.parse(&KAFKA_TOPIC)?).map_err(|problem| options.invalid(&KAFKA_TOPIC, problem))?;
    for option in [&DDL_KAFKA_TOPIC, &DEAD_LETTER_TOPIC] {
        options.parse_optional(option)?.map_or(Ok(()), check).map_err(|problem| options.invalid(option, problem))?;
    }
    let routes: Routes = options.parse_optional(&ROUTE)?.unwrap_or_default();
    routes.targets().cloned().try_for_each(check).map_err(|problem| options.invalid(&ROUTE, problem))?;
    let given = options.kafka_client_settings().collect();
    KafkaSettings::new(&given, options.get(&KAFKA_TOPIC)?, options.get(&IGNORE_PRODUCER_ERROR)?)
        .map_err(|error| options.invalid_key(&format!("{KAFKA_PREFIX}{}", error.name), error.problem))
}
