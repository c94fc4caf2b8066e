//! The `redis` producer through a failover.

use std::collections::HashMap;

use super::broker::{Broker, Kind};
use super::redis::{ask, list};
use super::{ids_up_to, source};
use crate::support::{Proxy, Trial, assert_none_lost, free_port, wait_for};

pub fn tests() -> Vec<Trial> {
    tests![rows_that_only_the_old_master_had_are_sent_again]
}

fn rows_that_only_the_old_master_had_are_sent_again() {
    let mut master = Broker::new(Kind::Redis, &[]);
    let replica = Broker::new(Kind::Redis, &[]);
    let replication = Proxy::to(master.port);
    ask::<()>(&replica, &format!("REPLICAOF 127.0.0.1 {}", replication.port));
    wait_for("the replica", || ask::<String>(&master, "INFO replication").contains("state=online"));
    let monitor = format!("sentinel monitor m 127.0.0.1 {} 1", master.port);
    let sentinel = Broker::new(Kind::Sentinel, &[&monitor, "sentinel down-after-milliseconds m 2000"]);
    wait_for("the sentinel to see the replica", || {
        let replicas: Vec<HashMap<String, String>> = ask(&sentinel, "SENTINEL REPLICAS m");
        replicas.iter().any(|replica| replica["master-link-status"] == "ok" && replica["flags"] == "slave")
    });

    let sentinels = format!("--redis_sentinels=127.0.0.1:{}, 127.0.0.1:{}", sentinel.port, free_port());
    let (server, mut daemon) = source(&["--producer=redis".into(), "--redis_type=rpush".into(), sentinels]);
    daemon.set(&["--redis_sentinel_master_name=m"]).start();
    server.insert(1..=10);
    ids_up_to(10, &mut daemon, || list(&replica, "maxwell"));
    replication.silence();
    server.insert(11..=20);
    daemon.wait_for("the master to be ahead", || list(&master, "maxwell").len() > 10);
    master.kill();
    server.insert(21..=30);
    assert_none_lost(&ids_up_to(30, &mut daemon, || list(&replica, "maxwell")), &server.ids());

    daemon.stop().set(&[&format!("--redis_sentinels=127.0.0.1:{}", sentinel.port)]);
    daemon.set(&["--redis_sentinel_master_name=absent"]).spawn().expect_error(&["knows no master absent"]);
}
