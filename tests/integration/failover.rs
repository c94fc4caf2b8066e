//! A replica takes the primary's place behind the same address.

use regex::Regex;

use crate::support::Flavor::{MariaDb, Mysql57, Mysql84};
use crate::support::{Client, Daemon, Flavor, Proxy, Server, Tracking, Trial, Writer, assert_none_lost};

pub fn tests() -> Vec<Trial> {
    tests![
        under_writes_no_row_is_lost_or_repeated for [Mysql57, Mysql84, MariaDb],
        a_replica_that_lacks_only_silent_transactions_will_do for [Mysql84, MariaDb],
        a_replica_that_lacks_delivered_rows_is_refused for [Mysql84, MariaDb],
        a_lagging_replica_is_waited_for for [Mysql84, MariaDb],
        master_recovery_finds_a_file_position for [Mysql84, MariaDb],
    ]
}

struct Pair {
    daemon: Daemon,
    proxy: Proxy,
    primary: Server,
    replica: Server,
}

impl Pair {
    /// The daemon streams from the primary, and has sent one row.
    fn new(tracking: Tracking) -> Self {
        let primary = tracking.private_server();
        primary.create_table();
        primary.sql("CREATE TABLE d.excluded (id INT)");
        let (replica, proxy) = (primary.replica(), Proxy::to(primary.port));
        let flags = [tracking.flag(), &format!("--port={}", proxy.port), "--filter=exclude: d.excluded"];
        let mut daemon = Daemon::started(&primary, &flags);
        daemon.expect_every_row();
        replica.catch_up_with(&primary);
        Self { daemon, proxy, primary, replica }
    }

    /// Leaves the replica read-only.
    fn kill_primary(&mut self) {
        self.primary.kill();
        self.proxy.point_at(self.replica.port);
        self.proxy.cut();
        self.daemon.source = Client::clone(&self.replica);
    }

    /// Runs `sql` on the primary, and returns once the daemon's stored GTID set includes it.
    fn commit_and_wait_for_the_checkpoint(&mut self, sql: &str) {
        let executed = if self.primary.flavor == MariaDb { "@@last_gtid" } else { "@@global.gtid_executed" };
        let gtids = self.primary.value(format!("{sql}; SELECT {executed}"));
        let (origin, number) = gtids.rsplit_once('-').unwrap();
        let (pattern, number) = (Regex::new(&format!(r"\b{origin}-(\d+)")).unwrap(), number.parse().unwrap());
        self.daemon.wait_for("the checkpoint", || {
            let stored = self.primary.sql("SELECT * FROM maxwell.heaviside_checkpoints").concat().join(" ");
            pattern.captures_iter(&stored).any(|found| found[1].parse::<u64>().unwrap() >= number)
        });
    }
}

fn under_writes_no_row_is_lost_or_repeated(flavor: Flavor) {
    let mut pair = Pair::new(Tracking::ByGtid(flavor));
    let writer = Writer::start(&pair.primary);
    writer.wait_for_more(100);
    // From here on the rows can come only from the replica.
    pair.proxy.stall();
    writer.wait_for_more(20);
    // Holding commits back lets the replica get all of them, as semi-synchronous replication would.
    let mut lock = pair.primary.session();
    lock.execute("FLUSH LOCAL TABLES WITH READ LOCK").unwrap();
    pair.replica.catch_up_with(&pair.primary);
    pair.kill_primary();
    drop(writer);

    pair.replica.promote();
    Writer::start(&pair.replica).wait_for_more(50);
    pair.daemon.expect_every_row().stop().start().expect_every_row();
}

fn a_replica_that_lacks_only_silent_transactions_will_do(flavor: Flavor) {
    let mut pair = Pair::new(Tracking::ByGtid(flavor));
    pair.replica.stop_replicating();
    pair.commit_and_wait_for_the_checkpoint("INSERT INTO d.excluded VALUES (1); INSERT INTO d.excluded VALUES (2)");
    pair.kill_primary();
    pair.daemon.wait_log("retrying");

    pair.replica.promote();
    // On MariaDB these take the sequence numbers of the lost transactions.
    for id in 2..=6 {
        pair.replica.insert(id..=id);
    }
    pair.daemon.expect_every_row().stop().start().expect_every_row();
}

fn a_replica_that_lacks_delivered_rows_is_refused(flavor: Flavor) {
    let mut pair = Pair::new(Tracking::ByGtid(flavor));
    let origin = if flavor == MariaDb { "0-1-".to_owned() } else { pair.primary.value("SELECT @@server_uuid") };
    pair.replica.stop_replicating();
    pair.daemon.expect_every_row();
    pair.kill_primary();

    pair.replica.promote();
    for id in 10..=20 {
        pair.replica.insert(id..=id);
    }
    pair.daemon.expect_error(&[&origin]);
    assert_eq!(pair.daemon.ids(), [1, 2]);
}

fn a_lagging_replica_is_waited_for(flavor: Flavor) {
    let mut pair = Pair::new(Tracking::ByGtid(flavor));
    pair.replica.sql(flavor.spell("STOP REPLICA SQL_THREAD"));
    pair.daemon.expect_every_row();
    pair.proxy.point_at(pair.replica.port);
    let connections = pair.proxy.connection_count();
    pair.proxy.cut();
    pair.daemon.wait_for("some tries", || pair.proxy.connection_count() >= connections + 3);

    pair.replica.sql(flavor.spell("START REPLICA SQL_THREAD"));
    pair.replica.catch_up_with(&pair.primary);
    pair.kill_primary();
    pair.replica.promote();
    pair.daemon.expect_every_row();
}

fn master_recovery_finds_a_file_position(flavor: Flavor) {
    let mut pair = Pair::new(Tracking::ByFile(flavor));
    pair.replica.sql("FLUSH LOCAL BINARY LOGS");
    pair.primary.sql("ALTER TABLE d.t ADD COLUMN a INT FIRST");
    pair.daemon.expect_every_row().stop();
    pair.primary.sql("INSERT INTO d.t (id) VALUES (3); ALTER TABLE d.t DROP COLUMN a");
    pair.replica.catch_up_with(&pair.primary);
    pair.kill_primary();
    pair.replica.promote();
    pair.replica.insert(4..=4);
    pair.daemon.spawn().expect_error(&["master_recovery"]);

    pair.daemon.set(&["--master_recovery=true"]).start().settle();
    assert_none_lost(&pair.daemon.ids(), &pair.replica.ids());
}
