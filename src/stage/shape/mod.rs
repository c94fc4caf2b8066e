//! Checks a table map against the tracked table, so that no value goes out under the wrong name.

mod fit;
mod full;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::binlog::{Flavor, MappedColumn, Storage, TableMap};
use crate::schema::{Entry, Table, TableName};

/// How to read the rows that follow one table map.
#[derive(Debug)]
pub struct Shape {
    pub table: Arc<Table>,
    /// `table` differs from the tracked one, or none was tracked, and the table map made up for it.
    pub healed: bool,
    /// One for each column of a row image. Hidden ones come last.
    pub slots: Vec<Slot>,
    /// The slot that ends a row's period under MariaDB's system versioning.
    pub row_end: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// With the digits of the old temporal formats filled in.
    pub storage: Storage,
    /// An index into the table's columns. `None` for a hidden column, and for all of a sequence.
    pub column: Option<usize>,
}

/// Rows that cannot be read without a guess.
#[derive(Debug, thiserror::Error)]
#[error(
    "the rows of {name} cannot be read: {problem}\n  tracked: {tracked}\n  binlog:  {logged}\n\
     If the table on the server is still as the binlog has it, run `heaviside schema recapture {name}`. \
     Otherwise exclude the table with `filter`. With binlog_row_metadata=FULL, later changes heal by themselves"
)]
pub struct Drift {
    name: TableName,
    problem: String,
    tracked: String,
    logged: String,
}

/// What is wrong, as the middle of a sentence.
type Problem = String;

const HIDDEN_PERIOD: [Storage; 2] = [Storage::Timestamp { digits: 6 }; 2];
const KEY_HASH: Storage = Storage::Integer { bytes: 8 };

pub fn reconcile(tracked: Option<&Entry>, map: &TableMap<'_>, flavor: Flavor) -> Result<Shape, Box<Drift>> {
    let known = tracked.and_then(Entry::table);
    let table = match known {
        Some(known) if known.sequence => Ok(Table::clone(known)),
        _ if map.has_full_metadata() => full::describe(known.map(Arc::as_ref), map, flavor),
        Some(known) => check(known, map, flavor),
        None => Err("its definition at this point of the binlog is not known".into()),
    };
    let table = table.map_err(|problem| Drift {
        name: TableName::new(map.database, map.table),
        problem,
        tracked: tracked.map_or_else(|| "no such table".into(), Entry::to_string),
        logged: format!(
            "({})",
            map.columns.iter().map(|mapped| fit::show(mapped, flavor)).collect::<Vec<_>>().join(", ")
        ),
    })?;
    let unchanged = known.filter(|known| table == ***known).cloned();
    let row_end = table.versioned.then(|| table.row_end().unwrap_or(table.columns.len() + 1));
    let slots = map.columns.iter().enumerate().map(|(index, mapped)| slot(&table, index, mapped)).collect();
    Ok(Shape { healed: unchanged.is_none(), table: unchanged.unwrap_or_else(|| Arc::new(table)), slots, row_end })
}

/// For a table from a tracker that errs: takes the signs, charsets and sizes that the map gives. `None` if that changes
/// nothing.
pub fn mend(known: &Table, map: &TableMap<'_>, flavor: Flavor) -> Option<Table> {
    let mut table = known.clone();
    let (visible, hidden) = map.columns.split_at_checked(known.columns.len())?;
    table.columns.iter_mut().zip(visible).for_each(|(column, mapped)| fit::mend(column, mapped, flavor));
    table.may_hash_keys |= flavor == Flavor::MariaDb && hidden.last().is_some_and(|last| last.storage == KEY_HASH);
    (table != *known).then_some(table)
}

/// The tracked table, if it has the map's layout. Charsets that were not known are filled in.
fn check(known: &Table, map: &TableMap<'_>, flavor: Flavor) -> Result<Table, Problem> {
    let miscounted =
        || format!("the binlog has {} columns, and {} are tracked", map.columns.len(), known.columns.len());
    let (visible, hidden) = map.columns.split_at_checked(known.columns.len()).ok_or_else(miscounted)?;
    let mut hidden = hidden.iter().map(|mapped| mapped.storage);
    let has_period = !known.has_hidden_period() || hidden.by_ref().take(2).eq(HIDDEN_PERIOD);
    if !has_period || !hidden.all(|storage| known.may_hash_keys && storage == KEY_HASH) {
        return Err(miscounted());
    }
    let mut table = known.clone();
    for (column, mapped) in table.columns.iter_mut().zip(visible) {
        fit::complete(column, mapped, flavor)?;
        if !fit::fits(column, mapped, flavor) {
            return Err(format!("the column `{column}` is `{}` in the binlog", fit::show(mapped, flavor)));
        }
    }
    Ok(table)
}

fn slot(table: &Table, index: usize, mapped: &MappedColumn<'_>) -> Slot {
    let Some(column) = table.columns.get(index) else { return Slot { storage: mapped.storage, column: None } };
    let digits = column.fraction_digits;
    let storage = match mapped.storage {
        Storage::OldTime { .. } => Storage::OldTime { digits },
        Storage::OldDateTime { .. } => Storage::OldDateTime { digits },
        Storage::OldTimestamp { .. } => Storage::OldTimestamp { digits },
        storage => storage,
    };
    Slot { storage, column: Some(index) }
}
