//! The settings of the Kafka producer.

use super::Choice;
use crate::config::names::KAFKA_PREFIX;
use crate::config::option::*;
use crate::config::{ConfigError, Options};
use crate::producer::{KafkaSettings, Settings, check_topic_name};
use crate::stage::encode::{Keys, Targets};
use crate::stage::partition::Template;
use crate::stage::rules::Routes;

pub(super) fn kafka(options: &Options) -> Result<Choice, ConfigError> {
    let destination = Settings::Kafka(kafka_settings(options)?);
    let targets = Targets {
        ddl_topic: options.parse_optional(&DDL_KAFKA_TOPIC)?,
        keys: Keys::Record(options.parse(&KAFKA_KEY_FORMAT)?),
        ..Targets::new(options.parse(&KAFKA_TOPIC)?)
    };
    Ok(Choice { destination, targets: Some(targets) })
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
    let given = options.family(KAFKA_PREFIX).collect();
    KafkaSettings::new(&given, options.get(&KAFKA_TOPIC)?, options.get(&IGNORE_PRODUCER_ERROR)?)
        .map_err(|error| options.invalid_key(&format!("{KAFKA_PREFIX}{}", error.name), error.problem))
}
