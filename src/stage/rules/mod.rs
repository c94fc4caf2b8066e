//! The languages of `filter`, `exclude_columns`, `mask_columns` and `route`. `docs/filters.md` describes them.

mod columns;
mod parse;
mod pattern;
mod routes;
#[cfg(test)]
mod tests;

use std::str::FromStr;

pub use columns::{ColumnPattern, ColumnPatterns, Mask, Masks};
pub use parse::SyntaxError;
use pattern::Pattern;
pub use routes::Routes;

/// A parsed `filter`. The default includes everything.
#[derive(Clone, Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    database: Pattern,
    table: Pattern,
    effect: Effect,
}

#[derive(Clone, Debug)]
enum Effect {
    Include,
    Exclude,
    Blacklist,
    ByValue(ValueRule),
}

/// What the rules say of one table's rows.
#[derive(Clone, Debug)]
pub enum Verdict {
    Include,
    Exclude,
    /// A row starts as `included`, and the last of `rules` that it matches overrides that.
    ByValue {
        included: bool,
        rules: Vec<ValueRule>,
    },
}

/// A rule on one column's value. It matches no row that lacks the column.
#[derive(Clone, Debug)]
pub struct ValueRule {
    pub column: String,
    pub includes: bool,
    value: Pattern,
}

impl ValueRule {
    /// `text` is the value's JSON form without quotes or escapes, or `None` for NULL.
    pub fn matches(&self, text: Option<&[u8]>) -> bool {
        match text {
            Some(text) => self.value.matches(text),
            None => matches!(self.value, Pattern::Any | Pattern::Null),
        }
    }
}

impl Rules {
    /// Takes time in proportion to the number of rules, so ask once per table.
    pub fn verdict(&self, database: &str, table: &str) -> Verdict {
        match self.evaluate(database, table) {
            (included, rules) if !rules.is_empty() => {
                Verdict::ByValue { included, rules: rules.into_iter().cloned().collect() }
            }
            (true, _) => Verdict::Include,
            (false, _) => Verdict::Exclude,
        }
    }

    /// Rules on values have no say in DDL. `table` is empty for a change to the database itself.
    pub fn includes_ddl(&self, database: &str, table: &str) -> bool {
        self.evaluate(database, table).0
    }

    /// What the rules on names decide, and the rules on values that can still change it.
    fn evaluate(&self, database: &str, table: &str) -> (bool, Vec<&ValueRule>) {
        if is_rds_housekeeping(database, table) {
            return (false, Vec::new());
        }
        let applies = |rule: &&Rule| rule.database.matches(database.as_bytes()) && rule.table.matches(table.as_bytes());
        let mut included = true;
        let mut by_value = Vec::new();
        for rule in self.0.iter().filter(applies) {
            match &rule.effect {
                Effect::Blacklist => return (false, Vec::new()),
                Effect::Include | Effect::Exclude => {
                    included = matches!(rule.effect, Effect::Include);
                    by_value.clear();
                }
                // It could only confirm what holds anyway, so spare every row the test.
                Effect::ByValue(rule) if by_value.is_empty() && rule.includes == included => {}
                Effect::ByValue(rule) => by_value.push(rule),
            }
        }
        (included, by_value)
    }
}

/// Managed servers write to these tables every few seconds, for their own health checks.
fn is_rds_housekeeping(database: &str, table: &str) -> bool {
    database == "mysql" && (table == "ha_health_check" || table.starts_with("rds_heartbeat"))
}

impl FromStr for Rules {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse::rules(text).map(Self)
    }
}
