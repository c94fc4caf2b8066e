//! Follows the definitions through transactions that are sent already.

use std::sync::Arc;

use super::Settings;
use super::outbox::Outbox;
use super::pass::Pass;
use super::tables::Tables;
use super::weaver::Weaver;
use crate::binlog::{FilePosition, Position};
use crate::checkpoint::{Checkpoint, Progress};
use crate::schema::Schema;
use crate::stage::StageError;
use crate::transaction::{Step, Transaction};

/// Comes to the same schemas as a [`super::Decoder`], and reads no row.
pub struct Follower {
    tables: Tables,
    outbox: Outbox,
    weaver: Weaver,
    settings: Arc<Settings>,
}

impl Follower {
    pub fn new(settings: Arc<Settings>, checkpoint: Checkpoint, schema: Schema) -> Self {
        let (tables, weaver) = (Tables::new(settings.clone(), schema), Weaver::new(settings.clone()));
        Self { tables, outbox: Outbox::new(checkpoint), weaver, settings }
    }

    pub fn follow(&mut self, transaction: &Transaction) -> Result<(), StageError> {
        self.move_to(&transaction.start);
        let Self { tables, outbox, weaver, settings } = self;
        Pass::new(transaction, settings, tables, outbox, weaver, &mut |_| Ok(())).follow()?;
        super::pass_step(Step::Transaction(transaction), outbox, tables);
        Ok(())
    }

    /// For a place that no transaction lies before, such as the start of the next file.
    pub fn move_to(&mut self, place: &FilePosition) {
        super::pass_step(Step::Rotation(place), &mut self.outbox, &mut self.tables);
    }

    pub fn position(&self) -> &Position {
        self.outbox.position()
    }

    /// Only what it says of schemas counts.
    pub fn into_progress(mut self) -> Progress {
        self.outbox.take_progress()
    }
}
