//! The binlog, the state and the table definitions, each from a server of its own.

use crate::support::Flavor::{MariaDb, Mysql84};
use crate::support::{Daemon, Server, Tracking, Trial};

pub fn tests() -> Vec<Trial> {
    tests![
        the_source_is_a_read_only_replica_of_the_state_server for Tracking::MAIN,
        the_state_is_on_an_unrelated_server for Tracking::MAIN,
        definitions_come_from_the_schema_server,
    ]
}

/// Rows and DDL arrive, live and after a restart.
fn follows(daemon: &mut Daemon) {
    daemon.start().expect_every_row().stop();
    daemon.source.sql("ALTER TABLE d.t ADD COLUMN a INT DEFAULT 7 FIRST; INSERT INTO d.t (id) VALUES (2)");
    daemon.start().expect_every_row();
    assert_eq!(daemon.messages()[1]["data"]["a"], 7);
}

fn the_source_is_a_read_only_replica_of_the_state_server(tracking: Tracking) {
    let primary = tracking.private_server();
    primary.create_table();
    let mut daemon = Daemon::new(&primary, &[tracking.flag(), "--output_binlog_position=true"]);
    let replica = primary.replica();
    replica.sql("FLUSH LOCAL BINARY LOGS");
    daemon.assign("replication", &replica, "maxwell");

    follows(&mut daemon);
    let position = daemon.messages()[0]["position"].to_string();
    assert!(position.contains(&replica.position().0), "{position} is not in the replica's binlog");
}

fn the_state_is_on_an_unrelated_server(tracking: Tracking) {
    let (source, state) = (tracking.shared_server(), Server::shared(Mysql84, &[]));
    source.create_table();
    let mut daemon = Daemon::new(&source, &[tracking.flag(), &format!("--port={}", state.port)]);
    daemon.assign("replication", &source, "maxwell");

    follows(&mut daemon);
    assert!(source.sql("SHOW DATABASES LIKE 'maxwell'").is_empty());
}

fn definitions_come_from_the_schema_server() {
    let primary = Server::private(MariaDb, &[]);
    primary.create_table();
    primary
        .sql("CREATE USER blind IDENTIFIED BY 'maxwell'; GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO blind");
    let mut daemon = Daemon::new(&primary, &[]);
    let replica = primary.replica();
    daemon.assign("replication", &replica, "blind");
    daemon.assign("schema", &primary, "maxwell");

    follows(&mut daemon);
}
