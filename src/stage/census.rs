//! Counts what filtered batches hold, for the metrics.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::RowBatch;
use super::batch::{Item, RowSpan};
use crate::vitals::{Census, Commit};

/// Sees the batches of one run, in order.
#[derive(Debug, Default)]
pub struct Counter {
    /// The time of the first row of a transaction that has not ended, and its rows so far.
    open: Option<(u32, u64)>,
}

impl Counter {
    pub fn count<'a>(&mut self, batch: &'a RowBatch) -> Census<'a> {
        let commits = Vec::with_capacity(batch.passage.transactions as usize);
        let mut census = Census { commits, ..Census::default() };
        // A plan's address is quicker to hash than its table's name.
        let mut tables = HashMap::<_, _, RandomState>::default();
        let mut committed = 0;
        for item in &batch.items {
            match item {
                Item::Transaction(info) => committed = info.committed_micros,
                Item::Rows(span) if !span.message_type.is_marker() => {
                    let rows = u64::from(span.row_count);
                    census.messages += rows;
                    tables.entry(&raw const *span.plan).or_insert((&span.plan.name, 0)).1 += rows;
                    if !span.message_type.is_of_copy() {
                        census.rows += rows;
                        census.commits.extend(self.follow(span, committed));
                    }
                }
                Item::Rows(_) | Item::Ddl(_) | Item::Truncate(_) => census.messages += 1,
            }
        }
        census.tables = tables.into_values().collect();
        census
    }

    fn follow(&mut self, span: &RowSpan, committed: u64) -> Option<Commit> {
        self.open.get_or_insert((span.timestamp, 0)).1 += u64::from(span.row_count);
        let (began, rows) = self.open.take_if(|_| span.has_commit)?;
        Some(Commit { at: committed, rows, seconds: span.timestamp.saturating_sub(began) })
    }
}
