//! `binlog_file`, on the files of each server. `tests/sample.rs` covers damaged ones.

use crate::support::{Daemon, Flavor, Server, Trial};

pub fn tests() -> Vec<Trial> {
    tests![
        files_give_what_the_stream_gave for Flavor::ALL,
        row_metadata_stands_in_for_ddl for [Flavor::Mysql84, Flavor::MariaDb],
        a_table_that_the_file_does_not_define_is_named,
    ]
}

const CREATE: &str = "CREATE TABLE d.t (
    id INT UNSIGNED PRIMARY KEY, name VARCHAR(9) CHARSET latin1, state ENUM('new', 'old'), at DATETIME(3));";
const CHANGE: &str = "INSERT INTO d.t VALUES (4000000000, 'Köln', 'new', '2024-02-29 12:00:00.123');
    UPDATE d.t SET state = 'old'; DELETE FROM d.t;";

/// Runs on these files of the server's, with no way to reach the server itself.
fn reader(server: &Server, files: &[&str]) -> Daemon {
    let flag = |file| format!("--binlog_file={}", server.data_folder().join(file).display());
    let flags: Vec<String> = files.iter().map(flag).collect();
    let mut daemon = Daemon::new(server, &flags.iter().map(String::as_str).collect::<Vec<_>>());
    daemon.unset("--host").unset("--port").unset("--user").unset("--password").spawn();
    daemon
}

fn files_give_what_the_stream_gave(flavor: Flavor) {
    let server = Server::shared(flavor, &[]);
    let mut stream = Daemon::started(&server, &[]);
    server.sql(format!("{CREATE} {CHANGE} FLUSH BINARY LOGS; {CHANGE} ALTER TABLE d.t DROP at"));
    server.sql("INSERT INTO d.t VALUES (1, 'é', 'new')");
    let streamed = stream.settle().stop().lines();
    assert_eq!(streamed.len(), 7);

    // The second file is still open for writing.
    assert_eq!(reader(&server, &["bin.000001", "bin.000002"]).expect_success().lines(), streamed);
}

fn row_metadata_stands_in_for_ddl(flavor: Flavor) {
    let server = Server::shared(flavor, &[]);
    server.sql(format!("SET GLOBAL binlog_row_metadata = FULL; {CREATE}"));
    let mut stream = Daemon::started(&server, &[]);
    server.sql(format!("FLUSH BINARY LOGS; {CHANGE} FLUSH BINARY LOGS"));
    let streamed = stream.settle().stop().lines();
    assert_eq!(streamed.len(), 3);

    assert_eq!(reader(&server, &["bin.000002"]).expect_success().lines(), streamed);
}

fn a_table_that_the_file_does_not_define_is_named() {
    let server = Server::shared(Flavor::Mysql84, &[]);
    server.sql(format!("{CREATE} FLUSH BINARY LOGS; {CHANGE} FLUSH BINARY LOGS"));
    let mut daemon = reader(&server, &["bin.000002"]);
    let error = daemon.expect_error(&["binlog_row_metadata"]);
    assert!(error.replace('`', "").contains("d.t"));
    assert_eq!(daemon.lines(), [""; 0]);
}
