//! Changing the filter between runs. The cases cover the filter language.

use crate::support::{Daemon, Flavor, Server, Trial};

pub fn tests() -> Vec<Trial> {
    tests![a_blacklist_can_be_lifted]
}

fn a_blacklist_can_be_lifted() {
    let server = Server::shared(Flavor::Mysql84, &[]);
    server.sql("CREATE TABLE d.old (id INT)");
    let mut daemon = Daemon::started(&server, &["--filter=blacklist: d.*, blacklist: e.*"]);
    server.sql(
        "ALTER TABLE d.old ADD COLUMN a INT FIRST; CREATE DATABASE e; CREATE TABLE e.new (b TEXT, id INT);
         INSERT INTO d.old VALUES (10, 1); INSERT INTO e.new VALUES ('x', 2)",
    );
    daemon.settle().stop();

    server.sql("INSERT INTO d.old VALUES (30, 3); INSERT INTO e.new VALUES ('y', 4)");
    daemon.unset("--filter").start().settle();
    let rows: Vec<String> = daemon.messages().iter().map(|message| message["data"].to_string()).collect();
    assert_eq!(rows, [r#"{"a":30,"id":3}"#, r#"{"b":"y","id":4}"#]);
}
