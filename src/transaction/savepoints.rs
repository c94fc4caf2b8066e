//! The savepoints of the open transaction.

use super::held::Mark;

/// In the order they were set. A name that is used again hides its earlier places.
#[derive(Debug, Default)]
pub(super) struct Savepoints {
    /// All names, one after another: some applications set a savepoint for each row.
    names: Vec<u8>,
    /// Where each name starts, and the place that it stands for.
    places: Vec<(usize, Mark)>,
}

impl Savepoints {
    pub fn set(&mut self, name: &[u8], mark: Mark) {
        self.places.push((self.names.len(), mark));
        self.names.extend_from_slice(name);
    }

    /// Forgets the savepoints that were set after this one, as the server does.
    pub fn roll_back_to(&mut self, name: &[u8]) -> Option<Mark> {
        let wanted = plain_name(name);
        loop {
            let &(start, mark) = self.places.last()?;
            if plain_name(&self.names[start..]) == wanted {
                return Some(mark);
            }
            self.places.pop();
            self.names.truncate(start);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.names.clear();
        self.places.clear();
    }
}

/// Names ignore case, and their quotes depend on the session's settings.
fn plain_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).to_lowercase();
    for quote in ["`", "\""] {
        if let Some(inner) = name.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return inner.replace(&quote.repeat(2), quote);
        }
    }
    name
}
