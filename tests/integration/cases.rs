//! Runs each `tests/cases/NAME.sql` on a real server, and compares the daemon's output with `NAME.jsonl`, byte for
//! byte. `docs/contributing.md` describes the comment lines that steer a case.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::support::{Daemon, Flavor, Server, Shape, Trial, is_full_run, trial};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");
const CLOCK: &str = "1700000000";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The daemon is stopped while the SQL runs, so it cannot ask the server what a table looked like.
    Stopped,
    Live,
}

/// In this order, neighbours differ in mode, so a case with two servers runs in both.
const VARIANTS: [(Mode, Shape); 4] = [
    (Mode::Stopped, Shape::Fused),
    (Mode::Live, Shape::Pinned),
    (Mode::Stopped, Shape::Pinned),
    (Mode::Live, Shape::Fused),
];

pub fn tests() -> Vec<Trial> {
    let mut runs = Vec::new();
    for entry in std::fs::read_dir(FOLDER).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "sql") {
            runs.extend(Case::load(&path).runs());
        }
    }
    // Runs that can share a server follow each other.
    runs.sort_by_cached_key(|run| (run.flavor, run.case.header("mysqld"), run.name()));
    runs.into_iter().map(|run| trial(run.name(), move || run.check())).collect()
}

#[derive(Clone)]
struct Case {
    name: String,
    /// Not text, since a case may switch the client's charset.
    script: Vec<u8>,
    expected: PathBuf,
}

impl Case {
    fn load(path: &Path) -> Self {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        Self { name, script: std::fs::read(path).unwrap(), expected: path.with_extension("jsonl") }
    }

    /// The words of the line `-- NAME: …`. Double quotes keep spaces in a word.
    fn header(&self, name: &str) -> Vec<String> {
        let (script, prefix) = (String::from_utf8_lossy(&self.script), format!("-- {name}: "));
        let line = script.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default();
        let words = line.split('"').enumerate().flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        words.map(|word| word.replace("{dir}", FOLDER)).collect()
    }

    fn runs(&self) -> Vec<Run> {
        let by_name = |name: &String| Flavor::ALL.into_iter().find(|flavor| flavor.to_string() == *name);
        let mut flavors: Vec<_> = self.header("servers").iter().map(|name| by_name(name).expect("a flavor")).collect();
        if flavors.is_empty() {
            flavors.push(Flavor::Mysql84);
        }
        // The name picks the first variant, so that adding a case changes no other's.
        let first = crc32fast::hash(self.name.as_bytes()) as usize % VARIANTS.len();
        let count = if is_full_run() { VARIANTS.len() } else { 1 };
        let mut runs = Vec::new();
        for (index, flavor) in flavors.into_iter().enumerate() {
            let variants = VARIANTS.into_iter().cycle().skip(first + index).take(count);
            runs.extend(variants.map(|(mode, shape)| Run { case: self.clone(), flavor, mode, shape }));
        }
        runs
    }
}

struct Run {
    case: Case,
    flavor: Flavor,
    mode: Mode,
    shape: Shape,
}

impl Run {
    fn name(&self) -> String {
        let mode = if self.mode == Mode::Live { "live" } else { "stopped" };
        format!("cases::{}::{}::{mode}::{}", self.case.name, self.flavor, self.shape)
    }

    fn check(&self) {
        let server = Server::shared(self.flavor, &as_strs(&self.case.header("mysqld")));
        let lines = self.play(&server);
        let uuid = if self.flavor == Flavor::MariaDb { String::new() } else { server.value("SELECT @@server_uuid") };
        let mut steadier = Steadier { uuid, ranks: HashMap::new() };
        let got: Vec<String> = lines.iter().map(|line| steadier.steady(line)).collect();
        let expected = std::fs::read_to_string(&self.case.expected).unwrap();
        assert_same_lines(&as_strs(&got), &expected.split_terminator('\n').collect::<Vec<_>>());
    }

    fn play(&self, server: &Server) -> Vec<String> {
        let run = |sql: &[u8]| server.sql([format!("SET TIMESTAMP={CLOCK}; USE d;\n").as_bytes(), sql].concat());
        let mut halves = split_at_lines(&self.case.script, "-- start");
        let after_start = halves.pop().unwrap();
        for before_start in halves {
            run(before_start);
        }
        let mut daemon = Daemon::new(server, &as_strs(&self.case.header("flags")));
        daemon.set(self.shape.flags()).start();
        for (index, part) in split_at_lines(after_start, "-- restart").into_iter().enumerate() {
            if self.mode == Mode::Stopped {
                daemon.stop();
                run(part);
                daemon.start();
            } else {
                if index > 0 {
                    daemon.stop().start();
                }
                run(part);
            }
            daemon.settle();
        }
        // The message of a request has ids and times that differ from run to run.
        let mut lines = daemon.wait_for_copies().stop().lines();
        lines.retain(|line| !line.starts_with(r#"{"database":"maxwell","table":"bootstrap","type":"insert""#));
        lines
    }
}

fn as_strs(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

fn split_at_lines<'a>(script: &'a [u8], line: &str) -> Vec<&'a [u8]> {
    regex::bytes::Regex::new(&format!("(?m)^{line}$")).unwrap().split(script).collect()
}

/// Replaces what differs from run to run. Transaction, schema and thread ids become 1, 2, 3 in order of appearance.
/// A GTID that the case chose itself, by another UUID than the server's or another domain than 0, stays as it is.
struct Steadier {
    uuid: String,
    ranks: HashMap<String, Vec<String>>,
}

impl Steadier {
    fn steady(&mut self, line: &str) -> String {
        static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
            [
                r#""(xid|schema_id|schemaId|thread_id|threadId)":([0-9]+)"#,
                r#"("primary-key":\[[^\]]*\]),("columns":\[.*?\}\])\}"#,
                r#""position":"bin\.[0-9]+:[0-9]+""#,
                r#""gtid":"([0-9a-f-]{36})((?::[0-9a-z_]+)?):[0-9]+""#,
                r#""gtid":"(0-[0-9]+)-[0-9]+""#,
                r#""ts":([0-9]+),"#,
            ]
            .map(|pattern| Regex::new(pattern).unwrap())
        });
        let [id, key_before_columns, position, mysql_gtid, mariadb_gtid, time] = &*PATTERNS;

        let line = id.replace_all(line, |it: &Captures| format!(r#""{}":{}"#, &it[1], self.rank(&it[1], &it[2])));
        // Maxwell, which wrote the expected lines, gives these two keys in either order.
        let line = key_before_columns.replace_all(&line, "$2,$1}");
        let line = position.replace_all(&line, r#""position":"bin.N:N""#);
        let line = mysql_gtid.replace_all(&line, |it: &Captures| match it[1] == self.uuid {
            true => format!(r#""gtid":"UUID{}:N""#, &it[2]),
            false => it[0].to_owned(),
        });
        let line = mariadb_gtid.replace_all(&line, r#""gtid":"$1-N""#);
        // DDL messages give the fixed clock in milliseconds.
        time.replace(&line, |it: &Captures| if it[1].starts_with(CLOCK) { &it[0] } else { r#""ts":0,"# }.to_owned())
            .into()
    }

    fn rank(&mut self, key: &str, id: &str) -> usize {
        let seen = self.ranks.entry(key.to_owned()).or_default();
        1 + seen.iter().position(|known| known == id).unwrap_or_else(|| {
            seen.push(id.to_owned());
            seen.len() - 1
        })
    }
}

/// Shows only the surroundings of the first difference, since a line can be very long.
fn assert_same_lines(got: &[&str], expected: &[&str]) {
    let Some(index) = (0..got.len().max(expected.len())).find(|&index| got.get(index) != expected.get(index)) else {
        return;
    };
    let [got_line, expected_line] = [got, expected].map(|lines| lines.get(index).copied().unwrap_or("(no line)"));
    let common = got_line.chars().zip(expected_line.chars()).take_while(|(a, b)| a == b).count();
    let excerpt = |line: &str| line.chars().skip(common.saturating_sub(150)).take(400).collect::<String>();
    panic!(
        "line {} differs ({} lines, {} expected)\nexpected: {}\n     got: {}",
        index + 1,
        got.len(),
        expected.len(),
        excerpt(expected_line),
        excerpt(got_line)
    );
}
