//! The schema, and what to do with the rows behind each table map.

use std::sync::Arc;

use tracing::info;

use super::Settings;
use crate::binlog::{BinlogError, ImageLayout, ServerVersion, TableMap};
use crate::schema::ddl::Statement;
use crate::schema::{Edit, Entry, Followed, Schema, TableName, fold_case};
use crate::stage::filter::RowRules;
use crate::stage::plan::Plan;
use crate::stage::rules::Verdict;
use crate::stage::shape::reconcile;
use crate::state_tables::{self, BOOTSTRAP, HEARTBEATS};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The layouts of rows that are not sent serve only to count them.
pub(super) enum Treatment {
    Publish(Arc<Plan>),
    Exclude(Option<ImageLayout>),
    /// Ours or another daemon's.
    State {
        layout: Option<ImageLayout>,
        is_own_heartbeats: bool,
    },
    /// A statement maps every table that it might write, so this stops the stream only once a row comes.
    Refuse(String),
}

pub(super) struct Tables {
    settings: Arc<Settings>,
    schema: Schema,
    /// By the bytes of the table map, so that a map is checked once and any change in it is noticed.
    treatments: HashMap<Box<[u8]>, Arc<Treatment>>,
    /// The keys of `treatments`, by the table's name in lower case.
    descriptions: HashMap<TableName, Vec<Box<[u8]>>>,
    /// The ids of the present transaction's table maps.
    mapped: HashMap<u64, Arc<Treatment>>,
    last_id: u64,
}

impl Tables {
    pub fn new(settings: Arc<Settings>, schema: Schema) -> Self {
        let (treatments, descriptions, mapped) = Default::default();
        Self { settings, schema, treatments, descriptions, mapped, last_id: 0 }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn follow(&mut self, statement: &Statement) -> Followed {
        let followed = self.schema.follow(statement);
        followed.edits.iter().for_each(|edit| self.forget(edit));
        followed
    }

    pub fn apply(&mut self, edits: &[Edit]) {
        for edit in edits {
            self.schema.apply(edit);
            self.forget(edit);
        }
    }

    #[inline]
    pub fn forget_ids(&mut self) {
        self.mapped.clear();
    }

    #[inline]
    pub fn mapped(&self, table_id: u64) -> Option<&Treatment> {
        self.mapped.get(&table_id).map(Arc::as_ref)
    }

    /// Whether any value of the table that was mapped last may be kept from consumers.
    pub fn last_hides_values(&self) -> bool {
        match self.mapped(self.last_id) {
            Some(Treatment::Publish(plan)) => {
                plan.format.hides_columns || plan.rules.as_ref().is_some_and(RowRules::drops_by_value)
            }
            Some(Treatment::Exclude(_)) => true,
            Some(Treatment::State { .. } | Treatment::Refuse(_)) | None => false,
        }
    }

    /// Takes a table map. Returns the edit that it has made, if the map corrects the tracked table.
    #[inline]
    pub fn map(&mut self, body: &[u8], server: ServerVersion) -> Result<Option<Edit>, BinlogError> {
        let (id, description) = TableMap::split_id(body)?;
        let (treatment, healed) = match self.treatments.get(description) {
            Some(known) => (known.clone(), None),
            None => self.learn(description, server)?,
        };
        self.mapped.insert(id, treatment);
        self.last_id = id;
        Ok(healed)
    }

    pub fn is_state(&self, name: &TableName) -> bool {
        state_tables::is_state(name, &self.settings.state_database, &self.schema)
    }

    fn own_state_database(&self) -> String {
        self.schema.stored_database_name(&self.settings.state_database)
    }

    #[cold]
    fn learn(
        &mut self,
        description: &[u8],
        server: ServerVersion,
    ) -> Result<(Arc<Treatment>, Option<Edit>), BinlogError> {
        let (database, table) = TableMap::names(description)?;
        let name = self.schema.stored_name(&TableName::new(database, table));
        let is_own = name.database == self.own_state_database();
        // As in Maxwell, requests for a bootstrap are sent whatever the filter says.
        let is_request = is_own && name.table == BOOTSTRAP;
        let verdict =
            if is_request { Verdict::Include } else { self.settings.rules.verdict(&name.database, &name.table) };

        let (treatment, healed) = if self.is_state(&name) && !is_request {
            let is_own_heartbeats = is_own && name.table == HEARTBEATS;
            (Treatment::State { layout: layout_of(description, server), is_own_heartbeats }, None)
        } else if matches!(verdict, Verdict::Exclude) {
            (Treatment::Exclude(layout_of(description, server)), None)
        } else {
            match self.plan(&name, description, server, verdict) {
                Ok((Some(plan), healed)) => {
                    (Treatment::Publish(Arc::new(Plan { is_of_requests: is_request, ..plan })), healed)
                }
                Ok((None, healed)) => (Treatment::Exclude(layout_of(description, server)), healed),
                Err(cause) => (Treatment::Refuse(cause), None),
            }
        };
        self.apply(healed.as_slice());
        let treatment = Arc::new(treatment);
        self.treatments.insert(description.into(), treatment.clone());
        self.descriptions.entry(folded(&name)).or_default().push(description.into());
        Ok((treatment, healed))
    }

    /// A MariaDB sequence has no plan: its one row is the server's own bookkeeping.
    fn plan(
        &self,
        name: &TableName,
        description: &[u8],
        server: ServerVersion,
        verdict: Verdict,
    ) -> Result<(Option<Plan>, Option<Edit>), String> {
        let map = TableMap::parse(description, server).map_err(|error| format!("in {name}, {error}"))?;
        let tracked = self.schema.entry(&name.database, &name.table);
        let shape = Arc::new(reconcile(tracked, &map, server.flavor).map_err(|drift| drift.to_string())?);
        let plan = (!shape.table.sequence).then(|| Plan::new(&shape, verdict, &self.settings.encode)).transpose()?;
        let healed = shape.healed.then(|| {
            let was = tracked.map_or_else(|| "nothing".into(), Entry::to_string);
            info!("{name} is now read as its table map describes it: {}. We had tracked {was}", shape.table);
            Edit::Table { name: name.clone(), entry: Some(Entry::Table(shape.table.clone())) }
        });
        Ok((plan, healed))
    }

    fn forget(&mut self, edit: &Edit) {
        let Edit::Table { name, .. } = edit else { return };
        for description in self.descriptions.remove(&folded(name)).unwrap_or_default() {
            self.treatments.remove(&description);
        }
    }
}

fn folded(name: &TableName) -> TableName {
    TableName::new(fold_case(&name.database), fold_case(&name.table))
}

pub(super) fn layout_of(description: &[u8], server: ServerVersion) -> Option<ImageLayout> {
    let map = TableMap::parse(description, server).ok()?;
    Some(ImageLayout::new(&map.columns.iter().map(|column| column.storage).collect::<Vec<_>>()))
}
