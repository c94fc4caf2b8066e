//! A server that gives old positions to new transactions.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::history::data;
use crate::support::{Daemon, Flavor, Server, Tracking, Trial, wait_for};

pub fn tests() -> Vec<Trial> {
    tests![
        a_reset_binlog_stops_the_daemon for Tracking::MAIN,
        a_reset_under_the_stream_is_noticed,
        a_lost_tail_is_no_loss_if_it_gave_no_message for [Flavor::Mysql84, Flavor::MariaDb],
    ]
}

/// A file's stamp is in seconds, so the new file must not be from the same one as the old.
fn reset(server: &Server, flavor: Flavor) {
    let second = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let then = second();
    wait_for("the next second", || second() > then);
    server.sql(flavor.spell("RESET BINARY LOGS AND GTIDS"));
}

fn a_reset_binlog_stops_the_daemon(tracking: Tracking) {
    let (Tracking::ByFile(flavor) | Tracking::ByGtid(flavor)) = tracking;
    let server = tracking.shared_server();
    server.sql("CREATE TABLE d.t (a INT, b INT)");
    let mut daemon = Daemon::started(&server, &[tracking.flag()]);
    // A long history in which the columns have each other's names.
    server.sql(
        "ALTER TABLE d.t CHANGE a b INT, CHANGE b a INT;".to_owned() + &"INSERT INTO zz.mark VALUES ('');".repeat(200),
    );
    daemon.settle().stop();
    server.sql("ALTER TABLE d.t CHANGE a b INT, CHANGE b a INT");
    reset(&server, flavor);

    let marks = |count| server.sql("INSERT INTO zz.mark VALUES ('');".repeat(count));
    marks(150);
    let (file, offset) = server.position();
    server.sql("INSERT INTO d.t VALUES (1, 2)");
    // The new binlog outgrows the checkpoint, so only the file's stamp shows that it is another.
    marks(300);
    daemon.spawn().expect_error(&["was reset", "--init_position=bin.000001:4"]);
    daemon.set(&[&format!("--init_position={file}:{offset}")]).start().settle();
    assert_eq!(data(&daemon), [json!({"a": 1, "b": 2})]);
}

fn a_reset_under_the_stream_is_noticed() {
    let server = Server::private(Flavor::MariaDb, &[]);
    let mut daemon = Daemon::started(&server, &["--gtid_mode"]);
    server.sql("INSERT INTO zz.mark VALUES ('');".repeat(200));
    daemon.settle();
    reset(&server, Flavor::MariaDb);
    daemon.expect_error(&["was reset"]);
}

/// As after a power cut with `sync_binlog=0`. The state is elsewhere, so it keeps what the source loses.
fn a_lost_tail_is_no_loss_if_it_gave_no_message(flavor: Flavor) {
    let (mut source, state) = (Server::private(flavor, flavor.gtid_options()), Server::shared(Flavor::MariaDb, &[]));
    source.create_table();
    source.sql("CREATE TABLE d.quiet (id INT)");
    let flags = ["--gtid_mode", "--filter=exclude: d.quiet", &format!("--port={}", state.port)];
    let mut daemon = Daemon::new(&source, &flags);
    daemon.assign("replication", &source, "maxwell").start().expect_every_row();

    let (file, kept) = source.position();
    source.sql("INSERT INTO d.quiet VALUES (1);".repeat(5));
    let end = format!(r#""offset":{}"#, source.position().1);
    daemon.wait_for("the tail to be stored", || {
        state.value("SELECT checkpoint FROM maxwell.heaviside_checkpoints").contains(&end)
    });
    daemon.stop();
    source.kill();
    std::fs::File::options().write(true).open(source.data_folder().join(file)).unwrap().set_len(kept).unwrap();
    source.start();
    (2..10).for_each(|id| source.insert(id..=id));
    daemon.start().expect_every_row();
}
