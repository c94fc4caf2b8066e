//! Several nodes with one `client_id`. `tools/chaos failover` measures how long a takeover lasts.

use crate::kafka::{catch_up, daemon, finish, ids};
use crate::support::Flavor::Mysql84;
use crate::support::{Client, Daemon, Kafka, Server, Signal, Trial, Writer, assert_exactly, is_full_run};

pub fn tests() -> Vec<Trial> {
    tests![standbys_take_over_in_turn, a_woken_leader_writes_nothing, options_that_contradict_ha_are_refused]
}

/// The first streams, and the others stand by.
fn nodes<const N: usize>(server: &Server, topic: &str, names: [&str; N]) -> [Daemon; N] {
    Kafka::shared().create_topic(topic, 1, &[]);
    names.map(|name| {
        let mut node = daemon(server, Kafka::shared(), topic, &["--ha", &format!("--raft_member_id={name}")]);
        let awaited = if name == names[0] { "ready: streaming".into() } else { format!("which {} (process", names[0]) };
        node.spawn().wait_log(&awaited);
        node
    })
}

fn lease(server: &Client) -> Vec<String> {
    server.sql("SELECT epoch, holder FROM maxwell.heaviside_checkpoints").remove(0)
}

fn standbys_take_over_in_turn() {
    let (server, kafka, topic) = (Server::shared(Mysql84, &[]), Kafka::shared(), Kafka::topic_name());
    server.create_table();
    let [mut first, mut second, mut third] = nodes(&server, &topic, ["a", "b", "c"]);
    let writer = Writer::start(&server);
    writer.wait_for_more(50);
    first.kill();
    second.wait_for("a new leader", || !lease(&server)[1].starts_with("a "));
    if lease(&server)[1].starts_with("c ") {
        std::mem::swap(&mut second, &mut third);
    }
    second.wait_ready();
    writer.wait_for_more(50);
    assert!(!third.log().contains("ready: streaming"));
    second.stop();
    third.wait_ready();
    drop(writer);
    finish(&mut third, kafka, &topic);
    assert_exactly(&ids(kafka, &topic), &server.ids());
}

fn a_woken_leader_writes_nothing() {
    let (server, kafka, topic) = (Server::shared(Mysql84, &[]), Kafka::shared(), Kafka::topic_name());
    server.create_table();
    let [mut frozen, mut successor] = nodes(&server, &topic, ["a", "b"]);
    let writer = Writer::start(&server);
    writer.wait_for_more(50);
    frozen.signal(Signal::STOP);
    // To end its session at once is the harder case: it wakes believing that it still has the lease.
    if !is_full_run() {
        let sessions = "SELECT id FROM information_schema.processlist WHERE user = 'maxwell' AND command = 'Sleep'";
        server.column(sessions).iter().for_each(|session| drop(server.try_sql(format!("KILL {session}"))));
    }
    successor.wait_ready();
    writer.wait_for_more(50);
    drop(writer);
    catch_up(&mut successor, kafka, &topic);

    let (held, sent) = (lease(&server), kafka.read(&topic));
    frozen.signal(Signal::CONT).wait_log("which b (process");
    assert_eq!((lease(&server), kafka.read(&topic)), (held, sent));
    server.sql("INSERT INTO d.t (id) SELECT MAX(id) + 1 FROM d.t");
    catch_up(&mut successor, kafka, &topic);
    successor.kill();
    finish(frozen.wait_log("again, from"), kafka, &topic);
    assert_exactly(&ids(kafka, &topic), &server.ids());
}

fn options_that_contradict_ha_are_refused() {
    let server = Server::shared(Mysql84, &[]);
    let kafka = ["--ha", "--producer=kafka", "--kafka.bootstrap.servers=127.0.0.1:1", "--exactly_once=false"];
    Daemon::new(&server, &kafka).spawn().expect_error(&["exactly_once", "fence"]);
    Daemon::new(&server, &["--ha", "--init_position=bin.000001:4"]).spawn().expect_error(&["init_position", "ha"]);
    Daemon::new(&server, &["--exactly_once=true"]).spawn().expect_error(&["producer=kafka"]);
}
