//! What every producer goes through. Each scenario starts with no daemon running, and with all changes delivered.

use heaviside::producer::{Durability, Order, Promise};
use serde_json::Value;

use super::changes::{Arrival, Changes};
use super::target::{Mistake, Target, WRONG_SECRET};
use crate::support::{Daemon, Proxy, Server, Signal, id_of};

/// More than a message holds beside its row's text, with its key and headers.
const ENVELOPE_BYTES: usize = 1000;
const LARGE_ROW_BYTES: usize = 200_000;

type Scenario = fn(&mut Bed);

pub const SCENARIOS: [(&str, Scenario); 7] = [
    ("order, and a clean stop", a_clean_stop_repeats_nothing),
    ("outage", an_outage_is_logged_and_waited_out),
    ("SIGKILL", sigkill_loses_nothing),
    ("oversized row", an_oversized_row_stops_the_daemon_until_it_has_a_way_out),
    ("wrong credentials", |bed| a_mistake_is_named_and_loses_nothing(bed, bed.target.wrong_credentials())),
    ("missing place", |bed| a_mistake_is_named_and_loses_nothing(bed, bed.target.missing_place())),
    ("producer_ack_timeout", a_silent_destination_stops_the_daemon_in_time),
];

pub struct Bed<'a> {
    pub server: &'a Server,
    pub target: &'a mut dyn Target,
    pub promise: Promise,
    pub changes: Changes,
}

impl Bed<'_> {
    /// Not started yet.
    fn daemon(&self, flags: &[&str]) -> Daemon {
        let mut daemon = Daemon::new(self.server, &["--producer=none", "--producer_partition_by=primary_key"]);
        configure(&mut daemon, &self.target.flags(), &self.target.environment());
        daemon.set(flags);
        daemon
    }

    fn started(&self, flags: &[&str]) -> Daemon {
        let mut daemon = self.daemon(flags);
        daemon.start();
        daemon
    }

    fn link(&self) -> &Proxy {
        self.target.link().expect("the scenario has checked that there is one")
    }

    fn arrivals(&mut self) -> Vec<Arrival> {
        self.target.received().iter().map(|text| Arrival::parse(text)).collect()
    }

    #[track_caller]
    fn catch_up(&mut self, daemon: &mut Daemon) {
        let order = self.promise.order;
        daemon.wait_for("every change to arrive", || {
            let arrivals = self.arrivals();
            self.changes.have_arrived(&arrivals, order)
        });
    }

    /// The last round comes after all repeats, so it leaves a consumer with the table's rows.
    #[track_caller]
    fn finish(&mut self, mut daemon: Daemon) {
        self.changes.write_round();
        self.catch_up(&mut daemon);
        assert!(daemon.signal(Signal::TERM).wait_exit().success());
        let arrivals = self.arrivals();
        self.changes.assert_table_is_rebuilt(&arrivals, self.promise.order);
    }

    /// Returns once the daemon has sent messages that will never be answered.
    fn send_into_silence(&mut self, daemon: &mut Daemon) {
        self.changes.write_round();
        self.catch_up(daemon);
        self.link().silence();
        self.changes.write_round();
        daemon.wait_for("messages to be in flight", || self.link().has_swallowed());
    }
}

fn configure(daemon: &mut Daemon, flags: &[String], environment: &[(String, String)]) {
    daemon.set(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    for (name, value) in environment {
        daemon.set_variable(name, value);
    }
}

fn a_clean_stop_repeats_nothing(bed: &mut Bed) {
    let mut daemon = bed.started(&[]);
    bed.changes.write_round();
    let room = bed.target.message_bytes_max().map_or(usize::MAX, |bytes| bytes - ENVELOPE_BYTES);
    bed.changes.write_large(room.min(LARGE_ROW_BYTES));
    bed.changes.write_round();
    daemon.stop().start();
    bed.finish(daemon);
    assert_eq!(bed.arrivals().len(), bed.changes.count(), "some messages came twice");
}

fn an_outage_is_logged_and_waited_out(bed: &mut Bed) {
    if bed.target.link().is_none() {
        return;
    }
    let mut daemon = bed.started(&[]);
    let warning_count = |log: &str| log.matches("WARN").count();
    bed.send_into_silence(&mut daemon);
    let warnings_before = warning_count(&daemon.log());
    bed.link().refuse();
    if bed.promise.durability == Durability::Stored {
        bed.target.crash();
    }
    bed.changes.write_round();
    daemon.wait_for("another try", || bed.link().has_refused());
    daemon.wait_for_log("a warning", |log| warning_count(log) > warnings_before);
    bed.link().restore();
    bed.finish(daemon);
}

fn sigkill_loses_nothing(bed: &mut Bed) {
    let mut daemon = bed.started(&[]);
    bed.changes.write_round();
    daemon.kill().start();
    if bed.target.link().is_some() {
        bed.send_into_silence(&mut daemon);
        daemon.kill();
        bed.link().restore();
        daemon.start();
    }
    bed.finish(daemon);
}

/// The daemon stores its checkpoint as it stops, so this also shows that the checkpoint waits for the destination.
fn a_silent_destination_stops_the_daemon_in_time(bed: &mut Bed) {
    if bed.target.link().is_none() {
        return;
    }
    let mut daemon = bed.started(&["--producer_ack_timeout=300"]);
    bed.link().silence();
    bed.changes.write_round();
    daemon.expect_error(&["producer_ack_timeout"]);
    bed.link().restore();
    bed.finish(bed.started(&[]));
}

fn an_oversized_row_stops_the_daemon_until_it_has_a_way_out(bed: &mut Bed) {
    let Some(limit) = bed.target.message_bytes_max() else { return };
    let mut daemon = bed.started(&[]);
    let refused = write_oversized(bed, limit);
    daemon.expect_error(&["d.t", "exclude_columns"]);
    if matches!(bed.promise.order, Order::Total | Order::Topic) {
        assert!(bed.arrivals().iter().all(|it| it.step < refused.step), "a later row passed the refused one");
    }

    if let Some(topic) = bed.target.dead_letter_topic() {
        let mut daemon = bed.started(&[&format!("--dead_letter_topic={topic}")]);
        let mut letters = Vec::new();
        daemon.wait_for("the dead letter", || {
            letters = bed.target.dead_letters();
            !letters.is_empty()
        });
        let [letter] = &letters[..] else { panic!("one row gave the dead letters {letters:?}") };
        let letter: Value = serde_json::from_str(letter).unwrap();
        assert_eq!((id_of(&letter), letter["reason"].as_str()), (refused.id, Some("RecordTooLargeException")));
        bed.finish(daemon);
        write_oversized(bed, limit);
    }

    let mut daemon = bed.started(&["--ignore_producer_error"]);
    daemon.wait_log("as ignore_producer_error allows");
    bed.finish(daemon);
}

fn write_oversized(bed: &mut Bed, limit: usize) -> Arrival {
    bed.changes.write_round();
    let refused = bed.changes.write_refused(limit);
    bed.changes.write_round();
    refused
}

fn a_mistake_is_named_and_loses_nothing(bed: &mut Bed, mistake: Option<Mistake>) {
    let Some(mistake) = mistake else { return };
    let words: Vec<_> = mistake.words.iter().map(String::as_str).collect();
    let mut daemon = bed.daemon(&["--log_level=debug"]);
    configure(&mut daemon, &mistake.flags, &mistake.environment);
    bed.changes.write_round();
    daemon.spawn();
    if mistake.is_waited_out {
        daemon.wait_for_log("the cause", |log| words.iter().all(|word| log.contains(word))).kill();
    } else {
        daemon.expect_error(&words);
    }
    assert!(!daemon.log().contains(WRONG_SECRET), "the log shows the secret");
    bed.finish(bed.started(&[]));
}
