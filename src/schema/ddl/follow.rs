//! Carries a schema past a statement.

use std::sync::Arc;

use super::syntax::{Action, Alter, Body, Ddl, Existing, Fault, Object, Partner};
use super::{Result, Statement, resolve};
use crate::schema::{DatabaseDefinition, Edit, Entry, NamedCharset, Schema, Table, TableName};

/// The subject of one DDL message. Names are the server's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    DatabaseCreate {
        name: String,
        charset: Option<NamedCharset>,
    },
    /// `charset` is `None` if the statement left it alone.
    DatabaseAlter {
        name: String,
        charset: Option<NamedCharset>,
    },
    DatabaseDrop {
        name: String,
    },
    TableCreate(Arc<Table>),
    TableAlter {
        old: Arc<Table>,
        new: Arc<Table>,
    },
    TableDrop(TableName),
    TableTruncate(TableName),
}

impl Change {
    /// The message's `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::DatabaseCreate { .. } => "database-create",
            Self::DatabaseAlter { .. } => "database-alter",
            Self::DatabaseDrop { .. } => "database-drop",
            Self::TableCreate(_) => "table-create",
            Self::TableAlter { .. } => "table-alter",
            Self::TableDrop(_) => "table-drop",
            Self::TableTruncate(_) => "table-truncate",
        }
    }

    /// For an alter, the database before it.
    pub fn database(&self) -> &str {
        match self {
            Self::DatabaseCreate { name, .. } | Self::DatabaseAlter { name, .. } | Self::DatabaseDrop { name } => name,
            Self::TableCreate(table) | Self::TableAlter { old: table, .. } => &table.name.database,
            Self::TableDrop(name) | Self::TableTruncate(name) => &name.database,
        }
    }

    /// For an alter, the name before it.
    pub fn table(&self) -> Option<&str> {
        match self {
            Self::DatabaseCreate { .. } | Self::DatabaseAlter { .. } | Self::DatabaseDrop { .. } => None,
            Self::TableCreate(table) | Self::TableAlter { old: table, .. } => Some(&table.name.table),
            Self::TableDrop(name) | Self::TableTruncate(name) => Some(&name.table),
        }
    }

    /// The name after an alter, changed or not.
    pub fn new_name(&self) -> Option<&TableName> {
        match self {
            Self::TableAlter { new, .. } => Some(&new.name),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Followed {
    pub changes: Vec<Change>,
    /// Already applied, in this order. One name can have several.
    pub edits: Vec<Edit>,
    /// Tables that lost or gained rows with no row events.
    pub unlogged_rows: Vec<TableName>,
}

impl Schema {
    /// A statement that cannot be followed leaves its tables [`Entry::Unknown`], and gives no change.
    pub fn follow(&mut self, statement: &Statement) -> Followed {
        let mut follower = Follower { schema: self, followed: Followed::default() };
        match statement {
            Statement::Ddl(ddl) => follower.ddl(ddl),
            Statement::Truncate(name) => {
                let name = follower.schema.stored_name(name);
                follower.followed.unlogged_rows.push(name.clone());
                follower.announce(Change::TableTruncate(name));
            }
            Statement::Dml { tables, creates: true } => {
                tables.iter().for_each(|name| follower.lose(name, "CREATE TABLE", &Fault::ColumnsFromQuery));
            }
            Statement::Dml { .. } | Statement::Other => {}
        }
        follower.followed
    }
}

struct Follower<'a> {
    schema: &'a mut Schema,
    followed: Followed,
}

impl Follower<'_> {
    fn ddl(&mut self, ddl: &Ddl) {
        let thread = ddl.thread_id;
        match &ddl.action {
            Action::CreateDatabase { name, existing, charset } => self.create_database(name, *existing, charset),
            Action::AlterDatabase { name, charset } => {
                let name = self.schema.stored_database_name(name);
                if let Some(charset) = charset.clone() {
                    self.edit(Edit::Database { name: name.clone(), definition: Some(DatabaseDefinition { charset }) });
                }
                self.announce(Change::DatabaseAlter { name, charset: charset.clone().flatten() });
            }
            Action::DropDatabase { name, if_exists } => {
                let name = self.schema.stored_database_name(name);
                if self.remove_database(&name) || !if_exists {
                    self.announce(Change::DatabaseDrop { name });
                }
            }
            Action::CreateTable { name, existing, .. } | Action::CreateView { name, existing }
                if *existing == Existing::Keep && self.entry(name).is_some() => {}
            Action::CreateTable { name, body, .. } => match self.new_table(ddl, name, body) {
                Ok(table) => self.create_table(table),
                Err(fault) => self.lose(name, "CREATE TABLE", &fault),
            },
            Action::CreateView { name, .. } => self.set(name, Some(Entry::View)),
            Action::CreateTemporary(name) => self.schema.add_temporary(thread, name),
            Action::DropTemporary(names) => {
                names.iter().for_each(|name| _ = self.schema.remove_temporary(thread, name))
            }
            Action::Alter(alter) if self.schema.remove_temporary(thread, &alter.name) => {
                self.schema.add_temporary(thread, alter.new_name.as_ref().unwrap_or(&alter.name));
            }
            Action::Alter(alter) => self.alter(ddl, alter),
            Action::Rename { pairs, if_exists } => {
                for (from, to) in pairs {
                    if self.schema.remove_temporary(thread, from) {
                        self.schema.add_temporary(thread, to);
                    } else if !if_exists || self.entry(from).is_some() {
                        let entry = self.entry(from).cloned().ok_or_else(|| Fault::NoTable(from.clone()));
                        self.replace(from, to, entry.unwrap_or_else(|fault| unknown("RENAME TABLE", &fault)), true);
                    }
                }
            }
            Action::Drop { names, object, if_exists } => {
                names.iter().for_each(|name| self.drop(name, *object, *if_exists))
            }
        }
    }

    fn create_database(&mut self, name: &str, existing: Existing, charset: &Option<NamedCharset>) {
        if existing == Existing::Keep && self.schema.has_database(name) {
            return;
        }
        self.remove_database(&self.schema.stored_database_name(name));
        let name = self.schema.stored_database_name(name);
        self.edit(Edit::Database {
            name: name.clone(),
            definition: Some(DatabaseDefinition { charset: charset.clone() }),
        });
        self.announce(Change::DatabaseCreate { name, charset: charset.clone() });
    }

    /// Whether there was anything to remove.
    fn remove_database(&mut self, name: &str) -> bool {
        let existed = self.schema.has_database(name);
        for table in self.schema.names_in(name) {
            self.edit(Edit::Table { name: table, entry: None });
        }
        if self.schema.database(name).is_some() {
            self.edit(Edit::Database { name: name.to_owned(), definition: None });
        }
        existed
    }

    fn new_table(&self, ddl: &Ddl, name: &TableName, body: &Result<Body>) -> Result<Table> {
        let name = self.schema.stored_name(name);
        match body.as_ref().map_err(Fault::clone)? {
            Body::Like(source) if self.schema.is_temporary(ddl.thread_id, source) => {
                Err(Fault::NoTable(source.clone()))
            }
            Body::Like(source) => Ok(Table { name, ..Table::clone(self.table(source)?) }),
            Body::Clauses(clauses) => {
                let charset = self.schema.database(&name.database).and_then(|database| database.charset.clone());
                resolve::apply(&Table { charset, ..Table::new(name, Vec::new()) }, clauses, ddl.server, self.schema)
            }
        }
    }

    fn create_table(&mut self, table: Table) {
        let table = Arc::new(table);
        self.set(&table.name, Some(Entry::Table(table.clone())));
        if !table.sequence {
            self.announce(Change::TableCreate(table));
        }
    }

    fn alter(&mut self, ddl: &Ddl, alter: &Alter) {
        let name = &alter.name;
        let altered = match (self.entry(name), &alter.clauses) {
            (None, _) if alter.if_exists => return,
            (Some(entry @ (Entry::Unknown { .. } | Entry::View)), _) => Ok(entry.clone()),
            (None, _) => Err(Fault::NoTable(name.clone())),
            (_, Err(fault)) => Err(fault.clone()),
            (Some(Entry::Table(old)), Ok(clauses)) => {
                resolve::apply(old, clauses, ddl.server, self.schema).map(Entry::from)
            }
        };
        let entry = altered.unwrap_or_else(|fault| unknown("ALTER TABLE", &fault));
        self.replace(name, alter.new_name.as_ref().unwrap_or(name), entry, alter.announced);
        if alter.moves_rows {
            self.followed.unlogged_rows.push(self.schema.stored_name(name));
        }
        match &alter.partner {
            Some(Partner::Exchanged(other)) => self.followed.unlogged_rows.push(self.schema.stored_name(other)),
            Some(Partner::Absorbed(other)) => self.drop(other, Object::Table, false),
            Some(Partner::SplitOff(other)) => match self.new_table(ddl, other, &Ok(Body::Like(name.clone()))) {
                Ok(table) => self.create_table(table),
                Err(fault) => self.lose(other, "ALTER TABLE", &fault),
            },
            None => {}
        }
    }

    /// Puts `entry` under the name `to`, in place of what `from` names.
    fn replace(&mut self, from: &TableName, to: &TableName, mut entry: Entry, announced: bool) {
        let old = self.entry(from).and_then(Entry::table).cloned();
        if from != to {
            self.set(from, None);
        }
        if let Entry::Table(new) = &mut entry {
            let name = self.schema.stored_name(to);
            if new.name != name {
                Arc::make_mut(new).name = name;
            }
            if let Some(old) = old.filter(|old| announced && !old.sequence && !new.sequence) {
                self.announce(Change::TableAlter { old, new: new.clone() });
            }
        }
        self.set(to, Some(entry));
    }

    fn drop(&mut self, name: &TableName, object: Object, if_exists: bool) {
        let found = match self.entry(name) {
            Some(Entry::Table(table)) if table.sequence => Object::Sequence,
            Some(Entry::Table(_)) => Object::Table,
            Some(Entry::View) => Object::View,
            None if if_exists => return,
            Some(Entry::Unknown { .. }) | None => object,
        };
        // With IF EXISTS, a name that stands for another kind of object gives only a warning.
        if if_exists && found != object && (found, object) != (Object::Sequence, Object::Table) {
            return;
        }
        if (found, object) == (Object::Table, Object::Table) {
            self.announce(Change::TableDrop(self.schema.stored_name(name)));
        }
        self.set(name, None);
    }

    fn entry(&self, name: &TableName) -> Option<&Entry> {
        self.schema.entry(&name.database, &name.table)
    }

    fn table(&self, name: &TableName) -> Result<&Arc<Table>> {
        self.entry(name).and_then(Entry::table).ok_or_else(|| Fault::NoTable(name.clone()))
    }

    fn lose(&mut self, name: &TableName, verb: &str, fault: &Fault) {
        self.set(name, Some(unknown(verb, fault)));
    }

    fn set(&mut self, name: &TableName, entry: Option<Entry>) {
        if self.entry(name) != entry.as_ref() {
            self.edit(Edit::Table { name: self.schema.stored_name(name), entry });
        }
    }

    fn edit(&mut self, edit: Edit) {
        self.schema.apply(&edit);
        self.followed.edits.push(edit);
    }

    fn announce(&mut self, change: Change) {
        self.followed.changes.push(change);
    }
}

fn unknown(verb: &str, fault: &Fault) -> Entry {
    Entry::Unknown { reason: format!("{verb} could not be followed: {fault}") }
}
