//! Numbered changes to a few rows, and the check that they arrived as promised.

use std::collections::{BTreeMap, BTreeSet};

use heaviside::producer::Order;
use serde_json::Value;

use crate::support::{Client, id_of};

const KEYS: u64 = 7;

/// Each change sets one row's `step` to the next number, so the steps are the binlog's order.
pub struct Changes {
    server: Client,
    last_step: u64,
    /// The row of each step that must arrive.
    expected: BTreeMap<u64, u64>,
}

/// One message.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub id: u64,
    pub step: u64,
}

impl Arrival {
    pub fn parse(text: &str) -> Self {
        let message: Value = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"));
        let step = message["data"]["step"].as_u64().unwrap_or_else(|| panic!("no step in {message}"));
        Self { id: id_of(&message), step }
    }
}

impl Changes {
    pub fn new(server: &Client) -> Self {
        server.sql("CREATE TABLE d.t (id INT PRIMARY KEY, step INT, filler LONGTEXT)");
        Self { server: server.clone(), last_step: 0, expected: BTreeMap::new() }
    }

    /// Changes every row a few times: in transactions of one row, and in one with several changes of each.
    pub fn write_round(&mut self) {
        let script: String = [1, 1, 3 * KEYS, 2, 1].map(|count| self.statement(count)).concat();
        self.server.sql(script + "BEGIN; UPDATE d.t SET step = 0 WHERE filler IS NULL; ROLLBACK");
    }

    fn statement(&mut self, count: u64) -> String {
        let steps = self.last_step + 1..=self.last_step + count;
        self.last_step += count;
        self.expected.extend(steps.clone().map(|step| (step, step % KEYS)));
        let rows: Vec<_> = steps.map(|step| format!("({}, {step})", step % KEYS)).collect();
        format!("INSERT INTO d.t (id, step) VALUES {} ON DUPLICATE KEY UPDATE step = VALUES(step);", rows.join(","))
    }

    /// Inserts a row of its own with this much text.
    pub fn write_large(&mut self, filler_bytes: usize) -> Arrival {
        let row = self.write_refused(filler_bytes);
        self.expected.insert(row.step, row.id);
        row
    }

    /// Like [`Self::write_large`], for a row that must not arrive.
    pub fn write_refused(&mut self, filler_bytes: usize) -> Arrival {
        self.last_step += 1;
        let (id, step) = (KEYS + self.last_step, self.last_step);
        self.server.sql(format!("INSERT INTO d.t VALUES ({id}, {step}, REPEAT('x', {filler_bytes}))"));
        Arrival { id, step }
    }

    pub fn count(&self) -> usize {
        self.expected.len()
    }

    /// Whether every change has arrived. Panics at one that was never made, or that has passed an earlier one.
    pub fn have_arrived(&self, arrivals: &[Arrival], order: Order) -> bool {
        let mut missing: BTreeSet<_> = self.expected.iter().map(|(&step, &id)| (lane(id, step, order), step)).collect();
        for &Arrival { id, step } in arrivals {
            assert_eq!(self.expected.get(&step), Some(&id), "step {step} of row {id} should not have arrived");
            let lane = lane(id, step, order);
            if let Some((_, earlier)) = missing.range((lane, 0)..(lane, step)).next() {
                panic!("step {earlier} is lost, or step {step} has passed it");
            }
            missing.remove(&(lane, step));
        }
        missing.is_empty()
    }

    /// A consumer that applies the messages ends with what the table holds. Without an order it compares the steps.
    pub fn assert_table_is_rebuilt(&self, arrivals: &[Arrival], order: Order) {
        let mut arrivals = arrivals.to_vec();
        if order == Order::None {
            arrivals.sort_by_key(|arrival| arrival.step);
        }
        let rows: BTreeMap<_, _> = arrivals.iter().map(|arrival| (arrival.id, arrival.step)).collect();
        let rows: Vec<_> = rows.iter().map(|(id, step)| [id.to_string(), step.to_string()]).collect();
        let mut stored = self.server.sql("SELECT id, step FROM d.t ORDER BY id");
        stored.retain(|row| self.expected.contains_key(&row[1].parse().unwrap()));
        assert_eq!(stored, rows);
    }
}

/// Changes with the same number must keep their order. There is one topic, and the key is the row's.
fn lane(id: u64, step: u64, order: Order) -> u64 {
    match order {
        Order::Total | Order::Topic => 0,
        Order::Key | Order::Row => id,
        Order::None => step,
    }
}
