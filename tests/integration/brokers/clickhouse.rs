//! Follows `docs/clickhouse.md`, with that page's own blocks.

use std::io::{Seek, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::queue::{Queue, Rabbit};
use crate::support::{Client, Daemon, Flavor, Server, Trial, scratch, servers_tool};

const GUIDE: &str = include_str!("../../../docs/clickhouse.md");
const ROWS: u64 = 1500;
/// Runs the queries of standard input, which has a NUL between them.
const CHDB: &str = "import sys
from chdb.session import Session
session = Session(sys.argv[1])
for query in sys.stdin.buffer.read().decode().split('\\0'): sys.stdout.buffer.write(session.query(query, 'TSV').bytes())";

pub fn tests() -> Vec<Trial> {
    tests![the_mirror_equals_the_table]
}

fn blocks(language: &str) -> String {
    GUIDE.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn the_mirror_equals_the_table() {
    let (rabbit, server, mut random) = (Rabbit::shared(), Server::shared(Flavor::Mysql84, &[]), Rng::with_seed(1));
    let rows: Vec<_> = (1..=ROWS).map(|id| row(id, &mut random)).collect();
    server.sql(format!("CREATE DATABASE shop; {} INSERT INTO shop.orders VALUES {}", blocks("mysql"), rows.join(",")));
    let folder = scratch();
    let properties = folder.path().join("config.properties");
    std::fs::write(&properties, blocks("properties")).unwrap();
    let (config, port) =
        (format!("--config={}", properties.display()), format!("--rabbitmq_port={}", rabbit.broker.port));
    let mut daemon =
        Daemon::started(&server, &["--producer=rabbitmq", &config, &port, "--bootstrap_rows_per_second=20"]);
    daemon.wait_log("no queue takes").kill();
    rabbit.import_definitions(&blocks("json"));
    let mut queue = rabbit.queue("clickhouse");

    under_random_writes(&server, 2, || {
        let holds = |condition| server.value(format!("SELECT {condition} FROM maxwell.bootstrap")) == "1";
        daemon.start().wait_for("some rows to be copied", || holds("inserted_rows > 20")).kill();
        assert!(holds("NOT is_complete"), "the copy should be under way");
        daemon.set(&["--bootstrap_rows_per_second=1000"]).start().wait_for_copies();
        kill_twice(&mut daemon, &queue);
    });
    let before = Moment::take(&server, &mut daemon, &mut queue);
    under_random_writes(&server, 3, || {
        wait_for_more(&mut daemon, &queue);
        server.sql("TRUNCATE shop.orders");
        kill_twice(&mut daemon, &queue);
    });
    let after = Moment::take(&server, &mut daemon, &mut queue);

    for sign in ["bootstrap-insert", r#""delete""#, r#""truncate""#, r#""old":{"id""#, r#""customer":null"#] {
        assert!(after.messages.iter().any(|message| message.contains(sign)), "no message has {sign}");
    }

    let (mut queries, mut expected) = (Vec::new(), Vec::new());
    for (index, moment) in [before, after].into_iter().enumerate() {
        let mut shuffled = [&moment.messages[..], &moment.messages[..]].concat();
        random.shuffle(&mut shuffled);
        queries.extend(mirror(&format!("in_order_{index}"), &moment.messages));
        queries.extend(mirror(&format!("shuffled_{index}"), &shuffled));
        expected.extend(std::iter::repeat_n(moment.rows, 4).flatten());
    }
    let mirrored = chdb(&queries);
    if let Some((got, wanted)) = mirrored.lines().zip(&expected).find(|(got, wanted)| got != wanted) {
        panic!("ClickHouse has {got:?} where MySQL has {wanted:?}");
    }
    assert_eq!(mirrored.lines().count(), expected.len());
}

/// The table, and all messages up to that state.
struct Moment {
    rows: Vec<String>,
    messages: Vec<String>,
}

impl Moment {
    fn take(server: &Client, daemon: &mut Daemon, queue: &mut Queue) -> Self {
        let mark = format!("mark{}", fastrand::u64(..));
        server.sql(format!("REPLACE INTO shop.orders VALUES (18446744073709551615, '{mark}', 0, NULL)"));
        daemon.wait_for("the last row", || queue.received().iter().any(|message| message.contains(&mark)));
        let rows = server.sql("SELECT id, HEX(customer), total, shipped_at FROM shop.orders ORDER BY id");
        Self { rows: rows.iter().map(|row| row.join("\t")).collect(), messages: queue.received() }
    }
}

fn kill_twice(daemon: &mut Daemon, queue: &Queue) {
    for _ in 0..2 {
        wait_for_more(daemon, queue);
        daemon.kill().start();
    }
}

fn wait_for_more(daemon: &mut Daemon, queue: &Queue) {
    let goal = queue.depth() + 100;
    daemon.wait_for("more messages", || queue.depth() >= goal);
}

fn under_random_writes(server: &Client, seed: u64, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut session, mut random) = (server.session(), Rng::with_seed(seed));
            while !is_done.load(Ordering::Relaxed) {
                // The changes of a round fall on the same few rows, within a second.
                let first = random.u64(1..ROWS);
                for _ in 0..4 {
                    session.execute(&write(first + random.u64(..3), &mut random)).unwrap();
                }
                thread::sleep(Duration::from_millis(25));
            }
        });
        let _stop = Stop(&is_done);
        work();
    });
}

fn write(id: u64, random: &mut Rng) -> String {
    let some = format!("WHERE id BETWEEN {id} AND {id} + 1");
    match random.u8(..7) {
        0 | 1 => format!("REPLACE INTO shop.orders VALUES {}", row(id, random)),
        2 => format!("UPDATE shop.orders SET customer = {}, shipped_at = {} {some}", customer(random), time(random)),
        3 | 4 => format!("UPDATE shop.orders SET total = {} {some}", total(random)),
        5 => format!("UPDATE IGNORE shop.orders SET id = {} WHERE id = {id}", random.u64(1..2 * ROWS)),
        _ => format!("DELETE FROM shop.orders WHERE id = {id}"),
    }
}

fn row(id: u64, random: &mut Rng) -> String {
    format!("({id}, {}, {}, {})", customer(random), total(random), time(random))
}

fn customer(random: &mut Rng) -> &'static str {
    random.choice(["NULL", "''", "'NULL'", "'null'", "'007'", "'Zoë 王 😀'", r#"'a\n\t\0\\ \'"{}'"#]).unwrap()
}

/// With more digits than a float has.
fn total(random: &mut Rng) -> String {
    format!("{}.{:010}", random.i64(..) >> random.u32(..64), random.u64(..10_000_000_000) * random.u64(..2))
}

fn time(random: &mut Rng) -> String {
    let time = format!("'1960-01-01' + INTERVAL {} MICROSECOND", random.u64(..4_000_000_000_000_000));
    if random.bool() { time } else { "NULL".into() }
}

/// Feeds the messages to the guide's tables in a new database, and prints the mirror before and after a full merge.
fn mirror(database: &str, messages: &[String]) -> Vec<String> {
    let sql = blocks("sql");
    let clause = sql.split_once("ENGINE = RabbitMQ").unwrap().1.split_once(';').unwrap().0;
    let format = clause.split_once("rabbitmq_format = '").unwrap().1.split_once('\'').unwrap().0;
    let sql =
        format!("CREATE DATABASE {database}; USE {database}; {}", sql.replace(&format!("RabbitMQ{clause}"), "Null"));
    let mut queries: Vec<_> = sql.trim_end().split_terminator(';').map(String::from).collect();
    let blocks = messages.chunks(messages.len().div_ceil(8));
    queries.extend(blocks.map(|block| format!("INSERT INTO queue FORMAT {format}\n{}", block.join("\n"))));
    let select = "SELECT id, ifNull(hex(customer), 'NULL'), toDecimalString(total, 10),
        ifNull(toString(shipped_at), 'NULL') FROM orders ORDER BY id";
    queries.extend([select, "OPTIMIZE TABLE orders_versions FINAL", select].map(String::from));
    queries
}

fn chdb(queries: &[String]) -> String {
    let python = String::from_utf8(servers_tool().args(["path", "chdb"]).output().unwrap().stdout).unwrap();
    let (folder, mut input) = (scratch(), tempfile::tempfile().unwrap());
    input.write_all(queries.join("\0").as_bytes()).unwrap();
    input.rewind().unwrap();
    let done = Command::new(python.trim_end()).args(["-c", CHDB]).arg(folder.path()).stdin(input).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}
