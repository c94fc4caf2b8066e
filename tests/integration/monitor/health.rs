//! Health fails when the stream should move and does not, and recovers by itself.

use std::time::{Duration, Instant};

use super::{OVERFLOWING, Site, daemon};
use crate::support::Flavor::{MariaDb, Mysql57, Mysql84};
use crate::support::{Consumer, Daemon, Kafka, Proxy, Server, Shape, Tracking, Trial, free_port, scratch};

pub fn tests() -> Vec<Trial> {
    tests![
        an_idle_source_is_healthy_with_no_lag for Tracking::MAIN.into_iter().chain([Tracking::ByFile(Mysql57)]),
        the_broker_goes_down,
        the_source_goes_down,
        the_link_stalls,
        the_consumer_stops_reading for Shape::ALL,
        a_standby_is_healthy,
        the_command_and_the_lag_limit_have_a_say,
    ]
}

const QUICK: [&str; 2] = ["--health_max_stall=2s", "--binlog_heartbeat_interval=250ms"];

#[track_caller]
fn wait_for_problem(daemon: &mut Daemon, site: &Site, words: &str) {
    daemon.wait_for(words, || site.problem().is_some_and(|problem| problem.contains(words)));
}

#[track_caller]
fn wait_for_health(daemon: &mut Daemon, site: &Site) {
    daemon.wait_for("health, with no lag", || site.problem().is_none() && site.has_no_lag());
}

/// A replay writes no heartbeats, so nothing at all moves in the binlog.
fn an_idle_source_is_healthy_with_no_lag(tracking: Tracking) {
    let server = tracking.shared_server();
    server.create_table();
    let (mut daemon, site) = daemon(&server, &[tracking.flag(), "--health_max_stall=3s", QUICK[1]]);
    daemon.start().expect_every_row().stop();
    daemon.set(&["--replay=true"]).start();
    wait_for_health(&mut daemon, &site);
    server.sql("FLUSH BINARY LOGS");
    let file = server.position().0;
    daemon.wait_for("the next file", || site.get("/status").1.contains(&file));
    wait_for_health(&mut daemon, &site);
    let idle_since = Instant::now();
    while idle_since.elapsed() < Duration::from_millis(3500) {
        assert_eq!((site.problem(), site.series("heaviside_lag_bytes")), (None, Some(0.0)));
        std::thread::sleep(Duration::from_millis(250));
    }
    assert!(site.has_no_lag());
}

fn the_broker_goes_down() {
    let (server, mut kafka) = (Server::shared(Mysql84, &[]), Kafka::private(&[]));
    server.create_table();
    let brokers = format!("--kafka.bootstrap.servers={}", kafka.address());
    let (mut daemon, site) = daemon(&server, &["--producer=kafka", &brokers, "--http_diagnostic=true"]);
    daemon.set(&QUICK).set(&["--metrics_type=http", "--http_diagnostic_timeout=2s"]).start();
    server.insert(1..=3);
    daemon.wait_for("the rows", || site.series("MaxwellMetrics_messages_succeeded") == Some(3.0));
    daemon.wait_for("the diagnostic to pass", || site.get("/diagnostic").0 == 200);

    kafka.kill();
    server.insert(4..=5);
    wait_for_problem(&mut daemon, &site, "the destination has taken nothing");
    let (status, checks) = site.get("/diagnostic");
    assert!(status == 503 && checks.contains(r#"{"name":"kafka-producer","success":false"#), "{checks}");
    assert_eq!(site.series("MaxwellMetrics_inflightmessages_count"), Some(1.0));
    assert!(site.series("heaviside_lag_seconds").unwrap() >= 2.0);

    kafka.start();
    wait_for_health(&mut daemon, &site);
    assert_eq!(site.series("MaxwellMetrics_messages_succeeded"), Some(5.0));
}

fn the_source_goes_down() {
    let mut server = Server::private(MariaDb, &[]);
    server.create_table();
    let (mut daemon, site) = daemon(&server, &QUICK);
    wait_for_health(daemon.start(), &site);
    server.kill();
    wait_for_problem(&mut daemon, &site, "the stream has been failing");
    assert!(site.problem().unwrap().contains(&format!("127.0.0.1:{}", server.port)));
    server.start();
    wait_for_health(&mut daemon, &site);
    assert!(site.series("heaviside_retries_total").unwrap() > 0.0);
}

/// Only the source's link stalls, so the lease holds and nothing fails until the read times out.
fn the_link_stalls() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    let (proxy, (mut daemon, site)) = (Proxy::to(server.port), daemon(&server, &QUICK));
    daemon.assign("replication", &server, "maxwell");
    daemon.set(&[&format!("--replication_port={}", proxy.port), "--binlog_read_timeout=4s"]);
    wait_for_health(daemon.start(), &site);
    // New connections fail too, so that it cannot recover before we have looked.
    proxy.point_at(free_port());
    proxy.stall();
    server.insert(1..=3);
    daemon.wait_for("health to fail", || site.problem().is_some());
    proxy.point_at(server.port);
    daemon.wait_for_output(r#""id":3"#);
    wait_for_health(&mut daemon, &site);
    daemon.expect_every_row();
}

fn the_consumer_stops_reading(shape: Shape) {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    server.sql("SET GLOBAL binlog_expire_logs_seconds = 1000");
    let (mut daemon, site) = daemon(&server, &["--producer=stdout"]);
    let pipe = daemon.set(&QUICK).set(shape.flags()).start_piped();
    wait_for_health(&mut daemon, &site);
    server.insert_wide(1..=500, OVERFLOWING);
    let (_, start) = server.position();
    server.insert_wide(501..=1000, OVERFLOWING);
    let written = (server.position().1 - start) as f64;
    wait_for_problem(&mut daemon, &site, "the destination has taken nothing");
    daemon.wait_for("the whole backlog to show", || site.series("heaviside_lag_bytes").unwrap() >= written);
    let (lag, purge) = (site.series("heaviside_lag_seconds").unwrap(), site.series("heaviside_purge_seconds").unwrap());
    assert!(lag >= 2.0 && purge <= 1000.0 - lag && purge > 800.0, "{lag} s behind, and {purge} s left");
    assert!(site.series(r#"heaviside_budget_used_bytes{share="unacknowledged"}"#).unwrap() > 0.0);
    let busy = |stage| site.series(&format!("heaviside_stage_busy_ratio{{stage=\"{stage}\"}}")).unwrap();
    daemon.wait_for("delivery to be the busiest stage", || busy("deliver") > 0.3 + busy("decode") + busy("encode"));
    assert_eq!(site.series(r#"heaviside_ring_fill_ratio{stage="deliver"}"#).is_some(), matches!(shape, Shape::Pinned));

    let mut consumer = Consumer::new(pipe);
    assert_eq!(consumer.by_ref().take(1000).count(), 1000);
    wait_for_health(&mut daemon, &site);
}

fn a_standby_is_healthy() {
    let server = Server::shared(Mysql84, &[]);
    let mut first = Daemon::started(&server, &[]);
    let (mut second, site) = daemon(&server, &["--health_max_stall=1s", "--http_diagnostic=true"]);
    second.spawn().wait_log("waiting for the lease");
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!((site.problem(), site.get("/diagnostic").0), (None, 200));
    assert_eq!((site.series("heaviside_standby"), site.series("heaviside_lag_seconds")), (Some(1.0), None));
    first.stop();
    wait_for_health(second.wait_ready(), &site);
    assert_eq!(site.series("heaviside_standby"), Some(0.0));
}

fn the_command_and_the_lag_limit_have_a_say() {
    let (server, folder) = (Server::shared(Mysql84, &[]), scratch());
    server.create_table();
    let flag = folder.path().join("is well");
    let command = format!("--health_command=echo noise; test -e '{}'", flag.display());
    let (mut daemon, site) = daemon(&server, &["--producer=stdout", &command, "--health_max_lag=1s"]);
    let pipe = daemon.set(&["--health_max_stall=1h"]).start_piped();
    wait_for_problem(&mut daemon, &site, "health_command ended with exit status: 1");
    std::fs::write(flag, "").unwrap();
    server.insert_wide(1..=500, OVERFLOWING);
    wait_for_problem(&mut daemon, &site, "above health_max_lag");
    let mut consumer = Consumer::new(pipe);
    assert_eq!(consumer.by_ref().take(500).count(), 500);
    wait_for_health(&mut daemon, &site);
}
