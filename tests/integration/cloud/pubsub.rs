//! Pub/Sub: Google's fake, which `tools/rig/pubsub` serves with faults on demand.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::Code;

use super::{Emulator, HTTP, change_many_rows, daemon, finish, google_environment, pairs, settings, unique_name};
use crate::conformance::{self, Mistake, Target, WRONG_SECRET};
use crate::support::{Flavor, Proxy, Server, Trial, is_full_run, scratch};

static FAKE: LazyLock<Emulator> = LazyLock::new(|| Emulator::start("pubsub"));

pub fn tests() -> Vec<Trial> {
    let mut tests: Vec<Trial> = tests![
        an_ordering_key_resumes_in_order_after_a_failure,
        keys_are_sanitised_and_ddl_has_its_own_topic,
        pubsub_total_timeout_ends_the_retries,
        a_denial_stops_the_daemon_even_with_ignore_producer_error,
        the_check_finds_a_missing_topic,
    ];
    tests.push(conformance::trial("cloud::pubsub_ordered", || PubSub::throttled("%{table}")));
    tests.extend(is_full_run().then(|| conformance::trial("cloud::pubsub", || PubSub::throttled(""))));
    tests
}

pub struct Topic {
    pub name: String,
}

impl Topic {
    fn create() -> Self {
        let topic = Self { name: unique_name() };
        HTTP.put(topic.url("")).send().unwrap().error_for_status().unwrap();
        topic
    }

    fn url(&self, rest: &str) -> String {
        format!("http://127.0.0.1:{}/v1/projects/p/topics/{}{rest}", FAKE.port, self.name)
    }

    fn fail_every(&self, calls: u32, code: Code) {
        HTTP.put(self.url(&format!("/fault?every={calls}&code={}", code as i32))).send().unwrap();
    }

    /// Each has `data`, `key`, and the number of its `call`.
    pub fn read(&self) -> Vec<Value> {
        serde_json::from_str(&HTTP.get(self.url("/messages")).send().unwrap().text().unwrap()).unwrap()
    }

    fn column(&self, name: &str) -> Vec<String> {
        self.read().iter().map(|message| message[name].as_str().unwrap().into()).collect()
    }
}

pub struct PubSub {
    pub rows: Topic,
    other: Topic,
    ordering_key: &'static str,
    link: Proxy,
    folder: TempDir,
}

impl PubSub {
    pub fn start(ordering_key: &'static str) -> Self {
        let (rows, other) = (Topic::create(), Topic::create());
        Self { rows, other, ordering_key, link: Proxy::to(FAKE.port), folder: scratch() }
    }

    fn throttled(ordering_key: &'static str) -> Self {
        let pubsub = Self::start(ordering_key);
        pubsub.rows.fail_every(3, Code::ResourceExhausted);
        pubsub
    }
}

impl Target for PubSub {
    fn flags(&self) -> Vec<String> {
        vec![
            "--producer=pubsub".into(),
            "--pubsub_platform_id=p".into(),
            "--pubsub_retry_delay=10".into(),
            format!("--pubsub_topic={}", self.rows.name),
            format!("--pubsub_emulator=127.0.0.1:{}", self.link.port),
            format!("--pubsub_message_ordering_key={}", self.ordering_key),
        ]
    }

    fn environment(&self) -> Vec<(String, String)> {
        google_environment()
    }

    fn received(&mut self) -> Vec<String> {
        self.rows.column("data")
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(10_000_000)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some(self.other.name.clone())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.other.column("data")
    }

    /// The key file names the fake as the giver of tokens, and the fake gives none.
    fn wrong_credentials(&self) -> Option<Mistake> {
        let (url, path) = (format!("http://127.0.0.1:{}", self.link.port), self.folder.path().join("key.json"));
        let key = json!({
            "type": "authorized_user",
            "client_id": "test",
            "client_secret": WRONG_SECRET,
            "refresh_token": WRONG_SECRET,
            "token_uri": format!("{url}/token"),
        });
        std::fs::write(&path, key.to_string()).unwrap();
        Some(Mistake {
            flags: vec!["--pubsub_emulator=".into(), format!("--pubsub_service_endpoint={url}")],
            environment: pairs(&[
                ("GOOGLE_APPLICATION_CREDENTIALS", path.to_str().unwrap()),
                ("NO_PROXY", "127.0.0.1"),
            ]),
            words: vec!["check the Google Cloud credentials".into()],
            ..Mistake::default()
        })
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new("--pubsub_topic=absent", &["projects/p/topics/absent", "create it"]))
    }
}

fn an_ordering_key_resumes_in_order_after_a_failure() {
    let (server, mut pubsub) = (Server::shared(Flavor::Mysql84, &[]), PubSub::throttled("%{database}"));
    let mut daemon = daemon(&server, &pubsub, &["--pubsub_message_count_batch_size=20"]);
    daemon.start();
    let count = change_many_rows(&server, 100);
    let messages = finish(&mut daemon, &mut pubsub, count);
    assert!(messages.iter().map(|message| message["data"]["step"].as_u64().unwrap()).eq(0..count as u64));
    assert!(daemon.log().contains("RESOURCE_EXHAUSTED"));
}

fn keys_are_sanitised_and_ddl_has_its_own_topic() {
    let (server, mut pubsub) = (Server::shared(Flavor::Mysql84, &[]), PubSub::start("%{database}. %{table}:%{type}"));
    let ddl_topic = format!("--ddl_pubsub_topic=projects/p/topics/{}", pubsub.other.name);
    let mut daemon = daemon(&server, &pubsub, &["--output_ddl", &ddl_topic]);
    daemon.start();
    server.sql("CREATE TABLE d.`a b-é` (id INT); INSERT INTO d.`a b-é` VALUES (1)");
    finish(&mut daemon, &mut pubsub, 1);
    assert_eq!(pubsub.rows.column("key"), ["d.a_b__:insert"]);
    assert_eq!(pubsub.other.column("key"), ["d.a_b__:ddl"]);
}

fn expect_stop(code: Code, flag: &str, words: &[&str]) {
    let (server, pubsub) = (Server::shared(Flavor::Mysql84, &[]), PubSub::start(""));
    pubsub.rows.fail_every(1, code);
    let mut daemon = daemon(&server, &pubsub, &[flag]);
    daemon.start().mark();
    daemon.expect_error(words);
}

fn pubsub_total_timeout_ends_the_retries() {
    expect_stop(Code::Unavailable, "--pubsub_total_timeout=1", &["pubsub_total_timeout"]);
}

fn a_denial_stops_the_daemon_even_with_ignore_producer_error() {
    expect_stop(Code::PermissionDenied, "--ignore_producer_error", &["PERMISSION_DENIED", "grant"]);
}

fn the_check_finds_a_missing_topic() {
    let pubsub = PubSub::start("");
    let check = |flag: &str| settings(&[pubsub.flags(), vec![flag.into()]].concat()).check();
    check("--dead_letter_topic=%{table}").unwrap();
    assert!(check("--ddl_pubsub_topic=absent").unwrap_err().to_string().contains("absent: NOT_FOUND"));
    assert!(pubsub.rows.read().is_empty());
}
