//! `output_sequence`: a repeat has the same number, and a newer row a higher one.

use std::collections::BTreeMap;

use crate::support::Flavor::Mysql84;
use crate::support::{Client, Daemon, Server, Tracking, Trial, id_of};

pub fn tests() -> Vec<Trial> {
    tests![
        a_repeat_has_the_same_number,
        numbers_rise_past_a_dropped_state_and_a_rewind_but_not_in_a_replay,
        numbers_rise_past_a_failover_to_older_state for [Tracking::ByGtid(Mysql84), Tracking::ByFile(Mysql84)],
    ]
}

/// The id and the number of each message.
fn numbers(daemon: &Daemon) -> Vec<(u64, u64)> {
    daemon.messages().iter().map(|message| (id_of(message), message["sequence"].as_u64().unwrap())).collect()
}

#[track_caller]
fn assert_rising(numbers: impl IntoIterator<Item = (u64, u64)>) {
    let numbers: Vec<_> = numbers.into_iter().map(|(_, number)| number).collect();
    assert!(numbers.is_sorted_by(|earlier, later| earlier < later), "{numbers:?}");
    assert!(numbers.iter().all(|number| number % 2 == 0 && *number < 1 << 53));
}

/// A crash loses what was not stored. Putting an older checkpoint back does so every time.
fn a_repeat_has_the_same_number() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    let mut daemon = Daemon::started(&server, &["--output_sequence"]);
    server.sql("SET sql_log_bin = 0; CREATE TABLE maxwell.saved SELECT * FROM maxwell.heaviside_checkpoints");
    // Several batches, so that one transaction is cut.
    server.insert_wide(1..=900, 1000);
    server.insert(901..=910);
    daemon.settle().kill();
    server.sql("SET sql_log_bin = 0; UPDATE maxwell.heaviside_checkpoints SET checkpoint = (SELECT checkpoint FROM maxwell.saved)");
    server.insert(911..=920);
    daemon.set(&["--filter=exclude: d.t.id=5", "--threads=1"]).start().settle();

    let (all, mut first) = (numbers(&daemon), BTreeMap::new());
    assert_eq!(all.len(), 910 + 919);
    all.into_iter().for_each(|(id, number)| assert_eq!(*first.entry(id).or_insert(number), number, "row {id}"));
    assert_rising(first);
}

fn numbers_rise_past_a_dropped_state_and_a_rewind_but_not_in_a_replay() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    let mut daemon = Daemon::started(&server, &["--output_sequence"]);
    daemon.expect_every_row().stop();
    server.sql("DROP DATABASE maxwell");
    daemon.start();
    let (file, offset) = server.position();
    daemon.expect_every_row().stop();
    daemon.set(&[&format!("--init_position={file}:{offset}")]).start().settle().stop();
    assert_eq!(daemon.ids(), [1, 2, 2]);
    assert_rising(numbers(&daemon));

    daemon.set(&["--replay"]).start().settle();
    let found = numbers(&daemon);
    assert!(found[3].1 < found[0].1, "a replayed row must not outrank a live one: {found:?}");
}

/// The replica's copy of the state is older than the rows that were sent.
fn numbers_rise_past_a_failover_to_older_state(tracking: Tracking) {
    let mut primary = tracking.private_server();
    primary.create_table();
    let replica = primary.replica();
    let mut daemon = Daemon::started(&primary, &["--output_sequence", tracking.flag()]);
    daemon.expect_every_row().stop();
    replica.catch_up_with(&primary);
    replica.stop_replicating();
    primary.insert(2..=50);
    daemon.start().settle().stop();
    primary.kill();

    replica.promote();
    replica.insert(51..=51);
    daemon.source = Client::clone(&replica);
    let recovery = format!("--master_recovery={}", matches!(tracking, Tracking::ByFile(_)));
    daemon.set(&[&format!("--port={}", replica.port), &recovery]).start().settle();
    assert_eq!(daemon.ids().last(), Some(&51));
    assert_rising(numbers(&daemon));
}
