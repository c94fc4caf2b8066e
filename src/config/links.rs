//! Called through a link with the name of one of Maxwell's commands, the program acts as that command.

use std::ffi::OsString;
use std::path::Path;

/// The arguments that `command_line`, which starts with the program's name, stands for.
pub fn expand_link(
    command_line: impl IntoIterator<Item = OsString>,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<OsString> {
    let mut words = command_line.into_iter().peekable();
    let program = words.next().unwrap_or_default();
    let implied = match Path::new(&program).file_name().and_then(|name| name.to_str()) {
        Some("maxwell-bootstrap") => vec!["bootstrap".into()],
        Some("maxwell-docker") => {
            let command = std::iter::from_fn(|| words.next_if(|word| !word.as_encoded_bytes().starts_with(b"-")));
            command.chain(docker_arguments(|name| variable(name).filter(|value| !value.is_empty()))).collect()
        }
        _ => Vec::new(),
    };
    implied.into_iter().chain(words).collect()
}

/// The variables of Maxwell's image. One that is unset leaves its option to the other sources.
fn docker_arguments(variable: impl Fn(&str) -> Option<OsString>) -> Vec<OsString> {
    let producer = variable("MAXWELL_PRODUCER").unwrap_or_else(|| "kafka".into());
    let one_broker = || {
        let port = variable("KAFKA_PORT").unwrap_or_else(|| "9092".into());
        Some(OsString::from_iter([variable("KAFKA_HOST")?, ":".into(), port]))
    };
    let brokers = variable("KAFKA_BROKERS").or_else(one_broker).filter(|_| producer.eq_ignore_ascii_case("kafka"));
    let options = [
        ("--user=", variable("MYSQL_USERNAME")),
        ("--password=", variable("MYSQL_PASSWORD")),
        ("--host=", variable("MYSQL_HOST")),
        ("--producer=", Some(producer)),
        ("--kafka.bootstrap.servers=", brokers),
    ];
    let named = options.into_iter().filter_map(|(name, value)| Some(OsString::from_iter([name.into(), value?])));
    let more = variable("MAXWELL_OPTIONS").unwrap_or_default();
    named.chain(more.to_string_lossy().split_whitespace().map(OsString::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(command_line: &str, environment: &[(&str, &str)]) -> Vec<OsString> {
        let variable = |wanted: &str| environment.iter().find(|(name, _)| *name == wanted).map(|(_, it)| it.into());
        expand_link(command_line.split(' ').map(OsString::from), variable)
    }

    #[test]
    fn the_name_of_the_link_chooses_the_command() {
        assert_eq!(expand("bin/maxwell --user=u", &[("MYSQL_HOST", "h")]), ["--user=u"]);
        assert_eq!(expand("/app/bin/maxwell-bootstrap --table=t", &[]), ["bootstrap", "--table=t"]);
    }

    #[test]
    fn the_docker_command_reads_the_variables_of_maxwells_image() {
        let environment = [
            ("MYSQL_USERNAME", "u"),
            ("MYSQL_PASSWORD", "a b"),
            ("MYSQL_HOST", ""),
            ("KAFKA_HOST", "k"),
            ("KAFKA_PORT", "1"),
            ("MAXWELL_OPTIONS", " --output_ddl\n--port 3307"),
        ];
        let kafka = ["--user=u", "--password=a b", "--producer=kafka", "--kafka.bootstrap.servers=k:1"];
        assert_eq!(expand("maxwell-docker", &environment), [&kafka[..], &["--output_ddl", "--port", "3307"]].concat());
        let environment = [("MAXWELL_PRODUCER", "stdout"), ("KAFKA_BROKERS", "a:1,b:2")];
        assert_eq!(expand("maxwell-docker", &environment), ["--producer=stdout"]);
        assert_eq!(expand("maxwell-docker check --port=1", &environment), ["check", "--producer=stdout", "--port=1"]);
        assert_eq!(expand("maxwell-docker", &environment[1..])[1], "--kafka.bootstrap.servers=a:1,b:2");
    }
}
