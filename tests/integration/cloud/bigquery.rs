//! BigQuery, against our own fake.

use serde_json::{Value, json};

use super::bigquery_fake::{Fake, MISFIT, Table};
use super::{daemon, finish, google_environment, settings};
use crate::conformance::{self, Mistake, Target};
use crate::support::{Flavor, Proxy, Server, Signal, Trial, id_of};

/// The table of `docs/cloud.md`.
const COLUMNS: &str = "database STRING, table STRING, type STRING, ts INT64, xid INT64, xoffset INT64, commit BOOL, \
                       data STRING, old STRING";

pub fn tests() -> Vec<Trial> {
    let mut tests: Vec<Trial> = tests![
        each_key_fills_its_column_and_no_digit_changes,
        a_lacking_column_is_named_and_loses_nothing,
        a_refused_row_holds_up_no_other,
        the_check_finds_a_missing_table,
    ];
    tests.push(conformance::trial("cloud::bigquery", || BigQuery::start(true)));
    tests
}

pub struct BigQuery {
    pub fake: Fake,
    link: Proxy,
}

impl BigQuery {
    pub fn start(is_unsteady: bool) -> Self {
        let fake = Fake::default();
        let table = || Table { columns: COLUMNS.split(", ").collect(), is_unsteady, ..Table::default() };
        fake.tables().extend([("rows".into(), table()), ("dead".into(), table())]);
        let bigquery = Self { link: Proxy::to(fake.serve()), fake };
        bigquery.add_columns("dead", &["reason STRING"]);
        bigquery
    }

    fn add_columns(&self, table: &str, columns: &[&'static str]) {
        self.fake.tables().get_mut(table).unwrap().columns.extend(columns);
    }

    /// The rows as messages, with `data` an object again.
    fn messages(&self, table: &str) -> Vec<String> {
        let message = |mut row: Value| {
            row["data"] = serde_json::from_str(row["data"].as_str().unwrap()).unwrap();
            row.to_string()
        };
        self.fake.tables()[table].rows.iter().cloned().map(message).collect()
    }
}

impl Target for BigQuery {
    fn flags(&self) -> Vec<String> {
        let flags = ["--producer=bigquery", "--bigquery_project_id=p", "--bigquery_dataset=s", "--bigquery_table=rows"];
        flags
            .map(String::from)
            .into_iter()
            .chain([format!("--bigquery_emulator=127.0.0.1:{}", self.link.port)])
            .collect()
    }

    fn environment(&self) -> Vec<(String, String)> {
        google_environment()
    }

    fn received(&mut self) -> Vec<String> {
        self.messages("rows")
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(10_000_000)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some("dead".into())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.messages("dead")
    }

    /// An emulator gets no credentials, so a project that is not ours stands for wrong ones.
    fn wrong_credentials(&self) -> Option<Mistake> {
        Some(Mistake::new("--bigquery_project_id=other", &["other.s.rows", "PERMISSION_DENIED", "grant"]))
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new("--bigquery_table=absent", &["p.s.absent", "create it"]))
    }
}

fn each_key_fills_its_column_and_no_digit_changes() {
    let (server, mut bigquery) = (Server::shared(Flavor::Mysql84, &[]), BigQuery::start(false));
    bigquery.add_columns("rows", &["primary_key STRING", "primary_key_columns ARRAY<STRING>", "push_ts FLOAT64"]);
    let flags = ["--output_primary_keys", "--output_primary_key_columns", "--output_push_timestamp"];
    let mut daemon = daemon(&server, &bigquery, &flags);
    daemon.start();
    server.sql(
        r#"SET timestamp = 1700000000; CREATE TABLE d.`t"` (id BIGINT UNSIGNED PRIMARY KEY, price DECIMAL(30, 2));
           INSERT INTO d.`t"` VALUES (18446744073709551615, 1.10); UPDATE d.`t"` SET price = 1234567890123456789012.5"#,
    );
    finish(&mut daemon, &mut bigquery, 2);
    let mut rows = bigquery.fake.tables()["rows"].rows.clone();
    rows.sort_by_key(|row| row["xid"].as_u64().unwrap());
    assert_eq!(rows[0].get("old"), None);
    assert!(rows[1]["push_ts"].as_f64().unwrap() > 1e9);
    let expected = json!({
        "database": "d", "table": "t\"", "type": "update", "ts": 1_700_000_000, "xid": rows[1]["xid"], "commit": true,
        "push_ts": rows[1]["push_ts"], "primary_key": "[18446744073709551615]", "primary_key_columns": ["id"],
        "data": r#"{"id":18446744073709551615,"price":1234567890123456789012.50}"#, "old": r#"{"price":1.10}"#,
    });
    assert_eq!(rows[1], expected);
}

fn a_lacking_column_is_named_and_loses_nothing() {
    let (server, mut bigquery) = (Server::shared(Flavor::Mysql84, &[]), BigQuery::start(false));
    let flags = ["--output_server_id", "--output_binlog_position", "--ignore_producer_error"];
    let mut daemon = daemon(&server, &bigquery, &flags);
    daemon.start().mark();
    daemon.expect_error(&["p.s.rows lacks a column", "position STRING, server_id INT64;"]);
    bigquery.add_columns("rows", &["position STRING", "server_id INT64"]);
    finish(daemon.start(), &mut bigquery, 1);
}

fn a_refused_row_holds_up_no_other() {
    let (server, mut bigquery) = (Server::shared(Flavor::Mysql84, &[]), BigQuery::start(true));
    let mut daemon = daemon(&server, &bigquery, &[]);
    daemon.start();
    server.sql("CREATE TABLE d.t (id INT, note TEXT)");
    server.sql(format!("INSERT INTO d.t VALUES (1, '{MISFIT}'), (2, ''), (3, ''), (4, '{MISFIT}'), (5, '')"));
    daemon.expect_error(&["d.t", "data STRING", "ignore_producer_error"]);
    daemon.set(&["--ignore_producer_error"]).start().wait_for("the other rows", || bigquery.received().len() >= 3);
    assert!(daemon.signal(Signal::TERM).wait_exit().success());
    let ids: Vec<_> = bigquery.received().iter().map(|text| id_of(&text.parse().unwrap())).collect();
    assert_eq!(ids, [2, 3, 5]);
    assert!(!daemon.log().contains(MISFIT), "the log shows a value");
}

fn the_check_finds_a_missing_table() {
    let bigquery = BigQuery::start(false);
    let check = |flag: &str| settings(&[bigquery.flags(), vec![flag.into()]].concat()).check();
    check("--dead_letter_topic=dead").unwrap();
    assert!(check("--route=d.t=absent").unwrap_err().to_string().contains("p.s.absent: NOT_FOUND"));
    assert_eq!(bigquery.fake.tables()["rows"].requests, 0);
}
