//! The `redis` producer.

use std::time::Duration;

use redis::{Connection, FromRedisValue, Value};

use super::broker::{Broker, Kind};
use super::{certificate_file, ids, ids_up_to, source, use_tls};
use crate::conformance::{self, Mistake, Target, WRONG_SECRET};
use crate::support::{PATIENCE, Proxy, Trial, assert_exactly, free_port};

/// The lowest that Redis allows.
const BULK_BYTES_MAX: usize = 1 << 20;

pub fn tests() -> Vec<Trial> {
    let mut trials: Vec<_> = tests![
        lists_take_rows_at_either_end,
        a_full_server_holds_the_stream,
        a_key_of_another_type_is_named,
        an_account_needs_only_the_documented_rights,
        tls_checks_both_sides,
    ];
    trials.push(conformance::trial("redis::xadd", || Redis::start("xadd")));
    trials.push(conformance::trial("redis::pubsub", || Redis::start("pubsub")));
    trials
}

fn connect(broker: &Broker) -> Connection {
    let connection = redis::Client::open(("127.0.0.1", broker.port)).unwrap().get_connection_with_timeout(PATIENCE);
    connection.unwrap()
}

/// Runs a command whose words have blanks between them.
#[track_caller]
pub fn ask<T: FromRedisValue>(broker: &Broker, command: &str) -> T {
    let (mut connection, words) = (connect(broker), command.split(' ').collect::<Vec<_>>());
    let start = std::time::Instant::now();
    loop {
        match redis::cmd(words[0]).arg(&words[1..]).query(&mut connection) {
            Err(error) if error.code() == Some("LOADING") && start.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(10));
            }
            answer => return answer.unwrap(),
        }
    }
}

fn flags(port: u16, kind: &str) -> Vec<String> {
    let place = ["--producer=redis".into(), "--redis_host=127.0.0.1".into(), format!("--redis_port={port}")];
    [&place[..], &[format!("--redis_type={kind}")]].concat()
}

pub fn list(broker: &Broker, key: &str) -> Vec<String> {
    ask(broker, &format!("LRANGE {key} 0 -1"))
}

struct Redis {
    broker: Broker,
    link: Proxy,
    kind: &'static str,
    subscriber: Connection,
    /// Each with its channel.
    heard: Vec<(String, String)>,
}

impl Redis {
    fn start(kind: &'static str) -> Self {
        let limit = format!("proto-max-bulk-len {BULK_BYTES_MAX}");
        let broker = Broker::new(Kind::Redis, &["appendonly yes", &limit, "user app on >secret ~* &* +@all"]);
        let mut subscriber = connect(&broker);
        subscriber
            .send_packed_command(&redis::cmd("SUBSCRIBE").arg("maxwell").arg("dead").get_packed_command())
            .unwrap();
        Self { link: Proxy::to(broker.port), broker, kind, subscriber, heard: Vec::new() }
    }

    fn read(&mut self, key: &str) -> Vec<String> {
        if self.kind == "xadd" {
            let entries: Vec<Value> = ask(&self.broker, &format!("XRANGE {key} - +"));
            let message = |entry| {
                let (_, [field, message]): (String, [String; 2]) = redis::from_redis_value(entry).unwrap();
                assert_eq!(field, "message");
                message
            };
            return entries.into_iter().map(message).collect();
        }
        self.subscriber.send_packed_command(&redis::cmd("PING").get_packed_command()).unwrap();
        loop {
            let words: Vec<String> = redis::from_redis_value(self.subscriber.recv_response().unwrap()).unwrap();
            match &words[..] {
                [kind, channel, text] if kind == "message" => self.heard.push((channel.clone(), text.clone())),
                [kind, _] if kind == "pong" => break,
                _ => {}
            }
        }
        self.heard.iter().filter(|(channel, _)| channel == key).map(|(_, text)| text.clone()).collect()
    }
}

impl Target for Redis {
    fn flags(&self) -> Vec<String> {
        [flags(self.link.port, self.kind), vec!["--redis_user=app".into(), "--redis_auth=secret".into()]].concat()
    }

    fn received(&mut self) -> Vec<String> {
        self.read("maxwell")
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn crash(&mut self) {
        self.broker.crash();
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(BULK_BYTES_MAX)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some("dead".into())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.read("dead")
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        Some(Mistake::new(format!("--redis_auth={WRONG_SECRET}"), &["cannot log in to Redis", "redis_auth"]))
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new("--redis_database=99", &["redis_database"]))
    }
}

fn lists_take_rows_at_either_end() {
    let broker = Broker::new(Kind::Redis, &[]);
    let (server, mut daemon) = source(&flags(broker.port, "RPUSH"));
    daemon.set(&["--redis_key=%{database}:%{table}:%{type}"]).start();
    server.insert(1..=3);
    ids_up_to(3, &mut daemon, || list(&broker, "d:t:insert"));
    daemon.stop().set(&["--redis_type=lpush"]).start();
    server.insert(4..=5);
    daemon.wait_for("the rows", || ids(&list(&broker, "d:t:insert")) == [5, 4, 1, 2, 3]);
    daemon.stop().set(&["--redis_type=pubsub"]).start();
    server.insert(6..=6);
    daemon.wait_log("nobody listens to the channel d:t:insert");
}

fn a_full_server_holds_the_stream() {
    let broker = Broker::new(Kind::Redis, &["maxmemory 1"]);
    let (server, mut daemon) = source(&flags(broker.port, "rpush"));
    daemon.start();
    server.insert(1..=100);
    daemon.wait_log("maxmemory");
    ask::<()>(&broker, "CONFIG SET maxmemory 0");
    assert_exactly(&ids_up_to(100, &mut daemon, || list(&broker, "maxwell")), &server.ids());
}

fn a_key_of_another_type_is_named() {
    let broker = Broker::new(Kind::Redis, &[r#"rename-command XADD """#]);
    ask::<()>(&broker, "SET maxwell text");
    let (server, mut daemon) = source(&flags(broker.port, "rpush"));
    daemon.start();
    server.insert(1..=3);
    daemon.expect_error(&["d.t", "wrong kind of value", "redis_key"]);
    let error = daemon.set(&["--redis_type=xadd"]).spawn().expect_error(&["unknown command", "redis_type"]);
    assert!(!error.contains("database"), "the error quotes the row: {error}");
    ask::<()>(&broker, "DEL maxwell");
    daemon.set(&["--redis_type=rpush"]).start();
    assert_exactly(&ids_up_to(3, &mut daemon, || list(&broker, "maxwell")), &[1, 2, 3]);
}

fn an_account_needs_only_the_documented_rights() {
    let broker = Broker::new(Kind::Redis, &["user app on >secret ~other +rpush"]);
    let (server, mut daemon) = source(&flags(broker.port, "rpush"));
    daemon.set(&["--redis_user=app", "--redis_auth=secret"]).spawn().expect_error(&["'multi'", "that right"]);
    ask::<()>(&broker, "ACL SETUSER app +multi +exec");
    daemon.start();
    server.insert(1..=3);
    daemon.expect_error(&["d.t", "permissions", "that right"]);
    ask::<()>(&broker, "ACL SETUSER app ~maxwell");
    assert_exactly(&ids_up_to(3, daemon.start(), || list(&broker, "maxwell")), &[1, 2, 3]);
}

fn tls_checks_both_sides() {
    let port = free_port();
    let settings = [
        format!("tls-port {port}"),
        format!("tls-ca-cert-file {}", certificate_file("ca", "pem")),
        format!("tls-cert-file {}", certificate_file("server", "pem")),
        format!("tls-key-file {}", certificate_file("server", "key")),
    ];
    let broker = Broker::new(Kind::Redis, &settings.each_ref().map(String::as_str));
    let (server, mut daemon) = source(&flags(port, "rpush"));
    use_tls(&mut daemon, "redis", "stranger").spawn().expect_error(&["certificate", "redis_ssl_ca"]);
    use_tls(&mut daemon, "redis", "ca").start();
    server.insert(1..=3);
    assert_exactly(&ids_up_to(3, &mut daemon, || list(&broker, "maxwell")), &[1, 2, 3]);
}
