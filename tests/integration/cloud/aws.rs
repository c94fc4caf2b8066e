//! Kinesis, SQS and SNS: moto, behind a front that throttles calls and fails parts of them.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::front::{ACCESS_KEY, Api, Front, Mode};
use super::moto::{self, Place, QUEUE_MESSAGE_BYTES_MAX, REGION, Received};
use super::{change_many_rows, daemon, finish, pairs};
use crate::conformance::{self, Mistake, Target, WRONG_SECRET};
use crate::support::{Flavor, Proxy, Server, Trial, id_of, is_full_run};

const KINESIS: Kind = Kind { api: Api::Kinesis, is_fifo: false };
const SQS: Kind = Kind { api: Api::Sqs, is_fifo: false };
const SQS_FIFO: Kind = Kind { api: Api::Sqs, is_fifo: true };
const SNS: Kind = Kind { api: Api::Sns, is_fifo: false };
const SNS_FIFO: Kind = Kind { api: Api::Sns, is_fifo: true };

pub fn tests() -> Vec<Trial> {
    let mut tests: Vec<Trial> = tests![
        partial_failures_keep_the_order for [KINESIS, SQS_FIFO, SNS_FIFO],
        forbidden_keys_and_characters_do_not_stop_the_stream for [KINESIS, SQS_FIFO, SNS_FIFO],
        kinesis_md5_keys_hashes_the_partition_text,
        a_fifo_queue_keeps_equal_rows_and_drops_repeats,
        a_restart_repeats_a_truncate_with_the_rows_around_it,
        sns_attributes_name_the_database_and_table,
    ];
    // SQS and SNS share all but their calls, so each takes one of the two kinds.
    let kinds = [KINESIS, SQS_FIFO, SNS].into_iter().chain([SQS, SNS_FIFO].into_iter().filter(|_| is_full_run()));
    tests.extend(kinds.map(|kind| conformance::trial(&format!("cloud::{kind}"), move || Aws::start(kind))));
    tests
}

#[derive(Clone, Copy)]
struct Kind {
    api: Api,
    is_fifo: bool,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.api, if self.is_fifo { "_fifo" } else { "" })
    }
}

struct Aws {
    api: Api,
    front: Front,
    link: Proxy,
    rows: Place,
    dead: Place,
}

impl Aws {
    fn start(Kind { api, is_fifo }: Kind) -> Self {
        let front = Front::start(api, Mode::Unsteady);
        let [rows, dead] = [(); 2].map(|()| Place::create(api, is_fifo));
        Self { api, link: Proxy::to(front.port), front, rows, dead }
    }

    fn place_flag(&self, address: &str) -> String {
        format!("--{}={address}", ["kinesis_stream", "sqs_queue_uri", "sns_topic"][self.api as usize])
    }

    /// The message that holds `text`.
    fn find(&mut self, text: &str) -> Received {
        self.rows.read().iter().find(|message| message.body.contains(text)).expect(text).clone()
    }
}

fn bodies(place: &mut Place) -> Vec<String> {
    place.read().iter().map(|message| message.body.clone()).collect()
}

impl Target for Aws {
    fn flags(&self) -> Vec<String> {
        let api = self.api;
        vec![
            format!("--producer={api}"),
            self.place_flag(&self.rows.address),
            format!("--{api}_service_endpoint=http://127.0.0.1:{}", self.link.port),
            format!("--{api}_signing_region={REGION}"),
        ]
    }

    fn environment(&self) -> Vec<(String, String)> {
        pairs(&[
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("NO_PROXY", "127.0.0.1"),
        ])
    }

    fn received(&mut self) -> Vec<String> {
        bodies(&mut self.rows)
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    /// Each is the place's own, which only its refusal can tell the daemon.
    fn message_bytes_max(&self) -> Option<usize> {
        Some([1 << 20, QUEUE_MESSAGE_BYTES_MAX, 256 << 10][self.api as usize])
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some(self.dead.address.clone())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        bodies(&mut self.dead)
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        let environment = pairs(&[
            ("AWS_ACCESS_KEY_ID", "unknown"),
            ("AWS_SECRET_ACCESS_KEY", WRONG_SECRET),
            ("AWS_SESSION_TOKEN", WRONG_SECRET),
        ]);
        Some(Mistake { environment, words: vec!["check the AWS credentials".into()], ..Mistake::default() })
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new(self.place_flag(&moto::address(self.api, "absent")), &["absent", "create it"]))
    }
}

fn partial_failures_keep_the_order(kind: Kind) {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(kind));
    let by_team = ["--producer_partition_by=column", "--producer_partition_columns=team"];
    let mut daemon = daemon(&server, &aws, &by_team);
    daemon.set(&["--producer_partition_by_fallback=table"]).start();
    let count = change_many_rows(&server, if kind.is_fifo { 80 } else { 400 });
    assert_in_order_by(if kind.is_fifo { "team" } else { "id" }, &finish(&mut daemon, &mut aws, count));
    assert!(aws.front.log().partial_failures > 0);
    assert!(daemon.log().contains("puts messages off"));
}

/// The steps with the same value in `column` came in order, and none twice.
#[track_caller]
fn assert_in_order_by(column: &str, messages: &[Value]) {
    let mut lanes: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for data in messages.iter().map(|message| &message["data"]) {
        lanes.entry(data[column].to_string()).or_default().push(data["step"].as_u64().unwrap());
    }
    for (value, steps) in lanes {
        assert!(steps.is_sorted_by(|one, next| one < next), "the steps of {column} {value} came as {steps:?}");
    }
}

fn forbidden_keys_and_characters_do_not_stop_the_stream(kind: Kind) {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(kind));
    let mut daemon = daemon(&server, &aws, &["--producer_partition_by=primary_key"]);
    daemon.start();
    server.sql(
        "CREATE TABLE d.t (id VARCHAR(300) PRIMARY KEY, note TEXT) CHARSET utf8mb4;
         INSERT INTO d.t VALUES ('plain', 'a'), (REPEAT('x', 257), 'b'), ('é é', 'c'), ('', x'EFBFBE01EFBFBF7F')",
    );
    let hex = |text: &Value| text.as_str().unwrap().bytes().map(|byte| format!("{byte:02X}")).collect::<String>();
    let messages = finish(&mut daemon, &mut aws, 4);
    let mut rows: Vec<_> = messages.iter().map(|it| [hex(&it["data"]["id"]), hex(&it["data"]["note"])]).collect();
    rows.sort();
    assert_eq!(server.sql("SELECT HEX(id), HEX(note) FROM d.t ORDER BY 1"), rows);
    assert_eq!(aws.find("plain").key.unwrap(), "plain");
    assert_eq!(aws.find("xxx").key.unwrap(), server.value("SELECT SHA2(REPEAT('x', 257), 256)"));
}

fn kinesis_md5_keys_hashes_the_partition_text() {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(KINESIS));
    let by_arn = format!("--kinesis_stream=arn:aws:kinesis:{REGION}:123456789012:stream/{}", aws.rows.address);
    let mut daemon = daemon(&server, &aws, &["--kinesis_md5_keys", "--output_ddl", &by_arn]);
    daemon.start();
    server.sql("CREATE TABLE d.t (id INT); INSERT INTO d.t VALUES (1)");
    finish(&mut daemon, &mut aws, 2);
    for text in ["table-create", "insert"] {
        assert_eq!(aws.find(text).key.unwrap(), server.value("SELECT MD5('d')"));
    }
}

fn a_fifo_queue_keeps_equal_rows_and_drops_repeats() {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(SQS_FIFO));
    let mut daemon = daemon(&server, &aws, &["--output_commit_info=false"]);
    daemon.start();
    server.sql("CREATE TABLE d.t (id INT)");
    // The queue takes the first row, and the daemon never learns of it.
    aws.front.log().answers_to_lose = 1;
    server.sql("INSERT INTO d.t VALUES (1), (1), (1), (2)");
    // moto forgets the id of a message that has been read.
    daemon.wait_for("the repeat", || aws.front.log().passed_on >= 5);
    let ids: Vec<_> = finish(&mut daemon, &mut aws, 4).iter().map(id_of).collect();
    assert_eq!(ids, [1, 1, 1, 2]);
}

fn a_restart_repeats_a_truncate_with_the_rows_around_it() {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(SQS_FIFO));
    server.create_table();
    let mut daemon = daemon(&server, &aws, &["--output_truncate"]);
    daemon.start().stop();
    server.sql("SET sql_log_bin = 0; CREATE TABLE maxwell.saved AS SELECT * FROM maxwell.heaviside_checkpoints");
    server.sql("INSERT INTO d.t (id) VALUES (1); TRUNCATE d.t; INSERT INTO d.t (id) VALUES (2)");
    daemon.start().wait_for("the first sending", || aws.front.log().passed_on >= 3).stop();
    server.sql("SET sql_log_bin = 0; REPLACE INTO maxwell.heaviside_checkpoints SELECT * FROM maxwell.saved");
    daemon.start().wait_for("the repeat", || aws.front.log().passed_on >= 6).stop();
    let id = |body: &String| serde_json::from_str::<Value>(body).unwrap()["data"]["id"].as_u64();
    assert_eq!(aws.received().iter().map(id).collect::<Vec<_>>(), [Some(1), None, Some(2)].repeat(2));
}

fn sns_attributes_name_the_database_and_table() {
    let (server, mut aws) = (Server::shared(Flavor::Mysql84, &[]), Aws::start(SNS));
    let mut daemon = daemon(&server, &aws, &["--sns_attrs=database, Table", "--output_ddl"]);
    daemon.start();
    server.sql("CREATE DATABASE e; CREATE TABLE e.t (id INT); INSERT INTO e.t VALUES (1)");
    finish(&mut daemon, &mut aws, 3);
    let mut attributes = aws.find("insert").attributes;
    attributes.sort();
    assert_eq!(attributes, pairs(&[("database", "e"), ("table", "t")]));
    assert_eq!(aws.find("database-create").attributes, pairs(&[("database", "e")]));
}
