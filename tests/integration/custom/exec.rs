//! What is particular to the `exec` producer, and its example.

use std::path::Path;
use std::process::Command;

use super::placed_daemon;
use crate::support::{Flavor, Server, Trial, assert_exactly, scratch, wait_for};

const EXEC: &str = "--producer=exec";
const EXAMPLE: &str = concat!("--exec_command='", env!("CARGO_MANIFEST_DIR"), "/examples/audit_log.py'");

pub fn tests() -> Vec<Trial> {
    tests![
        the_example_keeps_every_change,
        a_program_that_breaks_the_protocol_acknowledges_nothing,
        a_program_gets_its_settings_and_can_put_a_batch_off,
        a_crash_is_noticed_while_a_child_holds_the_pipe,
    ]
}

fn logged_ids(file: &Path) -> Vec<u64> {
    let query = "SELECT json_extract(message, '$.data.id') FROM changes WHERE origin = 'd.t' ORDER BY rowid";
    let script = "import sqlite3, sys\nfor (id,) in sqlite3.connect(sys.argv[1]).execute(sys.argv[2]): print(id)";
    let done = Command::new("python3").args(["-c", script]).arg(file).arg(query).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().lines().map(|id| id.parse().unwrap()).collect()
}

fn the_example_keeps_every_change() {
    let (server, folder) = (Server::shared(Flavor::Mysql84, &[]), scratch());
    let file = folder.path().join("audit.db");
    server.create_table();
    let mut daemon = placed_daemon(&server, &[EXEC, EXAMPLE, "--output_ddl"]);
    server.insert_wide(1..=2000, 500);
    server.sql("CREATE DATABASE other");
    daemon.spawn().expect_error(&["set custom_producer.file"]);

    let checked = daemon.set(&[&format!("--custom_producer.file={}", file.display())]).command(&["check"]).output();
    assert!(checked.as_ref().unwrap().status.success() && logged_ids(&file).is_empty(), "{checked:?}");
    daemon.start().stop().start();
    server.insert(2001..=2003);
    daemon.wait_for("every row", || logged_ids(&file).last() == Some(&2003)).stop();
    assert_exactly(&logged_ids(&file), &server.ids());
}

fn a_program_that_breaks_the_protocol_acknowledges_nothing() {
    let (server, folder) = (Server::shared(Flavor::Mysql84, &[]), scratch());
    let (helper, output) = (folder.path().join("helper"), folder.path().join("output"));
    server.create_table();
    let mut daemon = placed_daemon(&server, &[EXEC]);
    // More than the pipes hold.
    server.insert_wide(1..=3, 100_000);
    let greeting = format!("sleep 100 & echo $! >{}; read -r _; echo ready", helper.display());
    for program in ["cat", "while read -r _; do echo ok; done", "exec <&-; echo ok 1; wait", "cat /dev/zero"] {
        daemon.set(&[&format!("--exec_command={greeting}; {program}")]).spawn().expect_error(&["wrote another line"]);
        assert!(!daemon.log().contains("xxx"), "the log shows a row");
        wait_for_end(&helper);
    }

    daemon.set(&["--producer=file", &format!("--output_file={}", output.display())]).start();
    daemon.wait_for("every row", || std::fs::read_to_string(&output).unwrap().lines().count() == 3).stop();
}

fn wait_for_end(pid_file: &Path) {
    let command_line = format!("/proc/{}/cmdline", std::fs::read_to_string(pid_file).unwrap().trim());
    wait_for("the program's own child to end", || std::fs::read(&command_line).unwrap_or_default().is_empty());
}

fn a_crash_is_noticed_while_a_child_holds_the_pipe() {
    let (server, folder) = (Server::shared(Flavor::Mysql84, &[]), scratch());
    let helper = folder.path().join("helper");
    server.create_table();
    let later_starts = format!("[ -e {} ] && echo stop started again && exit", helper.display());
    let first_start = format!("sleep 300 & echo $! >{}; echo ready; read -r _; exit 3", helper.display());
    let mut daemon = placed_daemon(&server, &[EXEC]);
    server.insert(1..=1);
    daemon.set(&[&format!("--exec_command=read -r _; {later_starts}; {first_start}")]).spawn();
    daemon.expect_error(&["started again"]);
    assert!(daemon.log().contains("has ended (exit status: 3)"));
    wait_for_end(&helper);
}

/// It copies its input to a file, puts the first batch off, and notes the end of its input.
const RECORDER: &str = r#"--exec_command=while read -r line; do
    printf '%s\n' "$line" >>"$RECORD"
    case $line in
        settings*) echo ready ;;
        'flush 1') printf 'retry 1 not\tyet\r\n' ;;
        flush*) echo "ok ${line#flush }" ;;
    esac
done; echo end >>"$RECORD""#;

fn a_program_gets_its_settings_and_can_put_a_batch_off() {
    let (server, folder) = (Server::shared(Flavor::Mysql84, &[]), scratch());
    let record = folder.path().join("record");
    server.create_table();
    let flags = [EXEC, RECORDER, "--custom_producer.Some.name=a \"b\"\nc", "--env_config_prefix=MAXWELL_"];
    let mut daemon = placed_daemon(&server, &flags);
    daemon.set_variable("RECORD", record.to_str().unwrap()).set_variable("MAXWELL_CUSTOM_PRODUCER_API_KEY", "é");
    server.insert(1..=1);
    let read = || std::fs::read_to_string(&record).unwrap();
    daemon.start().wait_log("not yet").wait_for("the second try", || read().contains("flush 2")).stop();

    let record = read();
    let lines: Vec<_> = record.lines().collect();
    let (settings, row) = (r#"settings {"Some.name":"a \"b\"\nc","api_key":"é"}"#, lines[1]);
    assert_eq!(lines, [settings, row, "flush 1", row, "flush 2", "end"]);
    assert!(row.ends_with(r#""data":{"id":1,"filler":""}}"#), "{row}");

    daemon.set_variable("MAXWELL_CUSTOM_PRODUCER_FACTORY", "com.example.Factory").spawn();
    daemon.expect_error(&["custom_producer.factory", "producer=exec"]);
}
