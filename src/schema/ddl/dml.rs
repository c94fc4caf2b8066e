//! Finds the tables that a statement-format change of rows may write.

use super::parser::Parser;
use super::{Result, Statement};
use crate::schema::TableName;

pub fn parse(parser: &mut Parser<'_>) -> Statement {
    if let Some(name) = emptied_memory_table(parser.clone()) {
        return Statement::Truncate(name);
    }
    match written_tables(parser) {
        Ok(None) => Statement::Other,
        Ok(Some(tables)) => Statement::Dml { tables, creates: false },
        Err(_) => Statement::Dml { tables: Vec::new(), creates: false },
    }
}

/// Servers before MySQL 8.0.33 and MariaDB 10.11 may write ``DELETE FROM `db`.`table` `` when they first open a MEMORY
/// table. A user's statement in just that form cannot be told from it, and also removes every row.
fn emptied_memory_table(mut parser: Parser<'_>) -> Option<TableName> {
    use super::lexer::Token::{End, Name, Symbol, Word};
    if parser.session.server_version >= if parser.session.is_mariadb() { 101100 } else { 80033 } {
        return None;
    }
    let mut ahead = parser.clone();
    let tokens = (parser.token == Word(b"DELETE")).then(|| std::array::from_fn(|_| ahead.advance()))?;
    let [_, Word(b"FROM"), Name(_), Symbol(b'.'), Name(_), End] = tokens else { return None };
    parser.eat("DELETE FROM");
    parser.table_name().ok()
}

fn written_tables(parser: &mut Parser<'_>) -> Result<Option<Vec<TableName>>> {
    // MariaDB's `ANALYZE UPDATE …` runs the statement.
    if parser.eat("ANALYZE FORMAT") {
        parser.skip_value()?;
    }
    parser.eat("ANALYZE");
    if parser.eat("WITH") {
        while !parser.at_end() && !parser.at_any(&["UPDATE", "DELETE", "SELECT"]) {
            parser.skip()?;
        }
    }
    Ok(Some(if parser.eat_any(&["INSERT", "REPLACE"]) {
        while parser.eat_any(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO"]) {}
        vec![parser.table_name()?]
    } else if parser.eat_any(&["LOAD DATA", "LOAD XML"]) {
        while !parser.at_end() && !parser.eat("INTO TABLE") {
            parser.skip()?;
        }
        vec![parser.table_name()?]
    } else if parser.eat("UPDATE") {
        while parser.eat_any(&["LOW_PRIORITY", "IGNORE"]) {}
        table_references(parser)?
    } else if parser.eat("DELETE") {
        // What stands before FROM, or before USING, may be aliases; the tables follow.
        while !parser.at_end() && !parser.eat("FROM") {
            parser.skip()?;
        }
        let mut ahead = parser.clone();
        while !ahead.at_end() && !ahead.at_any(&["USING", "JOIN", "STRAIGHT_JOIN", "WHERE"]) {
            ahead.skip()?;
        }
        table_references(if ahead.eat("USING") { &mut ahead } else { parser })?
    } else if parser.at_any(&["SELECT", "DO", "CALL"]) {
        Vec::new()
    } else {
        return Ok(None);
    }))
}

/// Every table of a join. A bracket in a table's place may hide more, so then nothing can be told.
fn table_references(parser: &mut Parser<'_>) -> Result<Vec<TableName>> {
    let mut tables = vec![parser.table_name()?];
    while !parser.at_end() && !parser.at_any(&["SET", "WHERE", "ORDER", "LIMIT", "RETURNING"]) {
        if parser.eat_symbol(b',') || parser.eat_any(&["JOIN", "STRAIGHT_JOIN"]) {
            tables.push(parser.table_name()?);
        } else if !parser.eat_any(&["FOR JOIN", "FOR ORDER BY"]) {
            parser.skip()?;
        }
    }
    Ok(tables)
}
