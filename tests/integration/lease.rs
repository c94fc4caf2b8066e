//! Several daemons on one server.

use std::time::Duration;

use crate::support::Flavor::{MariaDb, Mysql57, Mysql84};
use crate::support::{Daemon, Flavor, Server, Trial, assert_none_lost};

pub fn tests() -> Vec<Trial> {
    tests![
        a_second_process_waits_and_takes_over for [Mysql57, Mysql84, MariaDb],
        a_waiting_process_can_be_stopped,
        a_waiting_process_outlives_a_restart_of_the_server,
        a_killed_lease_session_is_replaced,
        two_idle_daemons_stay_quiet,
        a_duplicate_replica_server_id_is_fatal for [Mysql57, Mysql84, MariaDb],
    ]
}

fn a_second_process_waits_and_takes_over(flavor: Flavor) {
    let server = Server::shared(flavor, &[]);
    server.create_table();
    let (mut first, mut second) = (Daemon::started(&server, &[]), Daemon::new(&server, &[]));
    second.spawn().wait_log("waiting for the lease");
    first.expect_every_row();
    assert!(!second.log().contains("ready: streaming"));

    first.stop();
    server.insert(2..=3);
    assert_eq!(second.wait_ready().settle().ids(), [2, 3]);

    first.spawn().wait_log("waiting for the lease");
    second.kill();
    server.insert(4..=5);
    first.wait_ready().settle();
    let after_the_crash = &first.ids()[1..];
    assert_none_lost(&[&[1], &second.ids()[..], after_the_crash].concat(), &server.ids());
}

fn a_waiting_process_outlives_a_restart_of_the_server() {
    let mut server = Server::private(MariaDb, &[]);
    server.create_table();
    let (mut first, mut second) = (Daemon::started(&server, &[]), Daemon::new(&server, &[]));
    second.spawn().wait_log("waiting for the lease");
    server.stop();
    first.kill();
    server.start();
    second.wait_ready().expect_every_row();
}

fn a_waiting_process_can_be_stopped() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    let mut first = Daemon::started(&server, &[]);
    Daemon::new(&server, &[]).spawn().wait_log("waiting for the lease").stop();
    first.expect_every_row();
}

fn a_killed_lease_session_is_replaced() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    let mut daemon = Daemon::started(&server, &[]);
    daemon.expect_every_row();
    let sessions = "SELECT id FROM information_schema.processlist WHERE user = 'maxwell' AND command NOT LIKE 'Bin%'";
    for session in server.column(sessions) {
        server.sql(format!("KILL {session}"));
    }
    daemon.expect_every_row().wait_log("retrying").expect_every_row().stop().start().expect_every_row();
}

fn two_idle_daemons_stay_quiet() {
    let server = Server::shared(Mysql84, &[]);
    let mut daemons = ["--client_id=a", "--client_id=b"].map(|id| Daemon::started(&server, &[id, "--output_ddl=true"]));
    let (file, offset) = server.position();
    // Long enough for six rounds, if each one's checkpoint made the other store its own.
    std::thread::sleep(Duration::from_secs(6));

    let events = server.sql(format!("SHOW BINLOG EVENTS IN '{file}' FROM {offset}"));
    let commits = events.iter().filter(|event| event[2] == "Xid").count();
    assert!(commits <= 4, "{commits} commits, where each may write one checkpoint and one heartbeat");
    for daemon in &mut daemons {
        assert_eq!(daemon.settle().lines(), [""; 0]);
    }
}

fn a_duplicate_replica_server_id_is_fatal(flavor: Flavor) {
    let server = Server::shared(flavor, &[]);
    server.create_table();
    let mut first = Daemon::started(&server, &["--client_id=a", "--replica_server_id=77"]);
    first.settle();
    let mut second = Daemon::started(&server, &["--client_id=b", "--replica_server_id=77"]);
    first.expect_error(&["replica_server_id"]);

    first.set(&["--replica_server_id=78"]).start().expect_every_row();
    second.expect_every_row();
}
