//! Tombstones, routes, and what record keys and dead letters may show.

use super::{daemon, finish, messages};
use crate::support::{Flavor, Kafka, Server, Trial};

pub fn tests() -> Vec<Trial> {
    tests![
        a_key_that_ends_gets_a_tombstone,
        the_first_route_that_matches_names_the_topic,
        a_key_column_can_be_hidden_only_by_a_hash,
        a_dead_letter_shows_nothing_that_is_encrypted,
    ]
}

fn a_key_that_ends_gets_a_tombstone() {
    let (server, kafka, topic) = (Server::shared(Flavor::Mysql84, &[]), Kafka::shared(), Kafka::topic_name());
    server.sql("CREATE TABLE d.t (id INT PRIMARY KEY, v INT); CREATE TABLE d.keyless (v INT)");
    let mut daemon = daemon(&server, kafka, &topic, &["--kafka_tombstones", "--producer_partition_by=primary_key"]);
    daemon.start();
    server.sql(
        "USE d; INSERT INTO t VALUES (1, 0), (2, 0); UPDATE t SET v = 1; DELETE FROM t WHERE id = 1;
         SET binlog_row_image = MINIMAL; UPDATE t SET id = 3; INSERT INTO keyless VALUES (1); DELETE FROM keyless",
    );
    finish(&mut daemon, kafka, &topic);

    let records = kafka.read(&topic);
    let history = |id: u32| -> Vec<_> {
        let key = format!(r#"{{"database":"d","table":"t","pk.id":{id}}}"#);
        records.iter().filter(|it| it.key.as_ref() == Some(&key)).map(|it| (it.partition, it.value.is_some())).collect()
    };
    assert_eq!(history(1), [(1, true), (1, true), (1, true), (1, false)]);
    assert_eq!(history(2), [(2, true), (2, true), (2, false)]);
    assert_eq!(history(3), [(3, true)]);
    assert_eq!(records.iter().filter(|record| record.value.is_none()).count(), 2);

    daemon.set(&["--producer_partition_by=random"]).spawn().expect_error(&["kafka_tombstones", "one partition"]);
}

fn the_first_route_that_matches_names_the_topic() {
    let (server, kafka) = (Server::shared(Flavor::Mysql84, &[]), Kafka::shared());
    let [rest, orders, logs] = [(); 3].map(|()| Kafka::topic_name());
    server.sql("CREATE TABLE d.orders (id INT); CREATE TABLE d.log_1 (id INT); CREATE TABLE d.other (id INT)");
    let route = format!("--route=d.orders={orders}, d./^(log|order)/={logs}.%{{table}}");
    let mut daemon = daemon(&server, kafka, &rest, &[&route, "--output_ddl", "--output_truncate"]);
    daemon.start();
    server.sql("USE d; INSERT INTO orders VALUES (1); INSERT INTO log_1 VALUES (2); INSERT INTO other VALUES (3); TRUNCATE orders");
    finish(&mut daemon, kafka, &rest);

    let found = |topic: &str| -> Vec<_> {
        messages(kafka, topic)
            .iter()
            .map(|(_, it)| format!("{} {}", it["type"], it["table"]).replace('"', ""))
            .collect()
    };
    assert_eq!(found(&orders), ["insert orders", "table-truncate orders", "truncate orders"]);
    assert_eq!(found(&format!("{logs}.log_1")), ["insert log_1"]);
    assert_eq!(found(&rest), ["insert other"]);
}

fn a_key_column_can_be_hidden_only_by_a_hash() {
    let (server, kafka, topic) = (Server::shared(Flavor::Mysql84, &[]), Kafka::shared(), Kafka::topic_name());
    server.sql("CREATE TABLE d.t (email VARCHAR(20) PRIMARY KEY)");
    let mut daemon = daemon(&server, kafka, &topic, &["--mask_columns=email='*'", "--mask_key=k"]);
    daemon.start();
    server.sql("INSERT INTO d.t VALUES ('hunter2')");
    assert!(!daemon.expect_error(&["`email` is a key column of d.t", "=hash"]).contains("hunter2"));

    finish(daemon.set(&["--mask_columns=email=hash"]).start(), kafka, &topic);
    let [(record, message)] = &messages(kafka, &topic)[..] else { panic!("expected one record") };
    assert_eq!(message["data"]["email"].as_str().unwrap().len(), 64);
    assert_eq!(record.key, Some(format!(r#"{{"database":"d","table":"t","pk.email":{}}}"#, message["data"]["email"])));
}

fn a_dead_letter_shows_nothing_that_is_encrypted() {
    let (server, kafka) = (Server::shared(Flavor::Mysql84, &[]), Kafka::shared());
    let (topic, letters) = (Kafka::topic_name(), Kafka::topic_name());
    kafka.create_topic(&topic, 1, &[("max.message.bytes", "2000")]);
    kafka.create_topic(&letters, 1, &[]);
    server.create_table();
    let flags = ["--encrypt=all", "--secret_key=0123456789abcdef", &format!("--dead_letter_topic={letters}")];
    let mut daemon = daemon(&server, kafka, &topic, &flags);
    daemon.start();
    server.insert_wide(1..=1, 5000);
    daemon.wait_for("the dead letter", || !kafka.read(&letters).is_empty()).stop();
    let expected = r#"{"database":"d","table":"t","type":"insert","reason":"RecordTooLargeException","data":{}}"#;
    assert_eq!(kafka.read(&letters)[0].value.as_deref(), Some(expected));
}
