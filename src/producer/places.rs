//! The streams, queues, topics or tables that the options name.

/// Each may hold placeholders.
#[derive(Clone, Debug)]
pub struct Places {
    pub main: String,
    /// Those of routes, DDL and dead letters.
    pub others: Vec<String>,
}

impl Places {
    pub fn all(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.main).chain(&self.others).map(String::as_str)
    }

    /// Those with no placeholder, which can be looked up before any row has come.
    pub fn fixed(&self) -> impl Iterator<Item = &str> {
        self.all().filter(|place| !place.contains("%{"))
    }
}
