//! The program on the sample binlog, whole and damaged. It needs no server.

use std::process::Command;

const BINLOG: &[u8] = include_bytes!("../samples/shop.binlog");
const MESSAGES: &str = include_str!("../samples/shop.jsonl");

const XID_EVENT: u8 = 16;

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Reads a file `copy.binlog` that holds these bytes.
fn read(binlog: &[u8]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("copy.binlog"), binlog).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_heaviside"));
    let done = command.arg("--binlog_file=copy.binlog").current_dir(&folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: done.status.code(), stdout: text(done.stdout), stderr: text(done.stderr) }
}

#[track_caller]
fn assert_refused(binlog: &[u8], damage: &str) {
    let Outcome { code, stdout, stderr } = read(binlog);
    assert_eq!(code, Some(1), "{damage}: {stderr}");
    assert_eq!(stderr.matches("ERROR").count(), 1, "{damage}: {stderr}");
    assert!(stderr.split_once("ERROR").unwrap().1.contains("copy.binlog"), "{damage}: {stderr}");
    assert!(MESSAGES.starts_with(&stdout), "{damage} gave a wrong message: {stdout}");
}

/// The offset of each event.
fn events() -> impl Iterator<Item = usize> {
    let size = |start: usize| u32::from_le_bytes(BINLOG[start + 9..][..4].try_into().unwrap()) as usize;
    std::iter::successors(Some(4), move |&start| Some(start + size(start)).filter(|&next| next < BINLOG.len()))
}

#[test]
fn the_sample_gives_its_messages() {
    let outcome = read(BINLOG);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    assert_eq!(outcome.stdout, MESSAGES);
}

#[test]
fn a_file_cut_inside_an_event_is_refused() {
    for end in events().flat_map(|start| [start + 7, start + 22]) {
        assert_refused(&BINLOG[..end], &format!("a cut at {end}"));
    }
}

#[test]
fn a_file_cut_before_a_commit_is_refused() {
    for end in events().filter(|start| BINLOG[start + 4] == XID_EVENT) {
        assert_refused(&BINLOG[..end], &format!("a cut at {end}"));
    }
}

#[test]
fn a_changed_byte_is_refused() {
    for offset in (0..BINLOG.len()).step_by(23) {
        let mut binlog = BINLOG.to_vec();
        binlog[offset] ^= 0x10;
        assert_refused(&binlog, &format!("a change at {offset}"));
    }
}

#[test]
fn a_file_that_is_no_binlog_is_refused() {
    assert_refused(b"", "an empty file");
    assert_refused(MESSAGES.as_bytes(), "a text file");
}
