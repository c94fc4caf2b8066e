//! What the suite needs to know of a destination.

use crate::support::Proxy;

/// The password or key in [`Target::wrong_credentials`]. It must not reach the log.
pub const WRONG_SECRET: &str = "wrong-hunter2";

/// A running destination, with a topic or queue that is this test's alone. All rows are of the table `d.t`.
pub trait Target {
    /// `--producer=…` and what else sends messages here, through [`Self::link`]. The promise that is checked is the
    /// one that the library declares for these flags.
    fn flags(&self) -> Vec<String>;

    fn environment(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Every message that has arrived so far, repeats included, in the order in which a consumer of its partition or
    /// key gets it. It is read past the link, and called often.
    fn received(&mut self) -> Vec<String>;

    /// The daemon's way here, which the suite silences and breaks. `None` only where there is no connection.
    fn link(&self) -> Option<&Proxy>;

    /// Kills the destination and starts it again, where that is cheap. It is called while the link is broken, and only
    /// if the promise is that messages are stored. Afterwards [`Self::received`] should tell what has survived.
    fn crash(&mut self) {}

    /// The size of the largest message. The suite sends one that is a little larger, so a low limit saves time.
    fn message_bytes_max(&self) -> Option<usize>;

    /// A value for `dead_letter_topic`, which is ready to take messages. `None` if the producer has no such place.
    fn dead_letter_topic(&self) -> Option<String> {
        None
    }

    /// Like [`Self::received`], for [`Self::dead_letter_topic`].
    fn dead_letters(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// How to log in with [`WRONG_SECRET`]. `None` if the destination checks nothing.
    fn wrong_credentials(&self) -> Option<Mistake>;

    /// How to name a topic or queue that does not exist. `None` if every name works.
    fn missing_place(&self) -> Option<Mistake>;
}

/// Settings with which no message can arrive, and what the daemon must say of them.
#[derive(Default)]
pub struct Mistake {
    /// In place of the target's flags of the same names.
    pub flags: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// The error must contain each of these.
    pub words: Vec<String>,
    /// The daemon logs the words and waits for the place to appear, instead of stopping.
    pub is_waited_out: bool,
}

impl Mistake {
    /// One flag, which stops the daemon with an error that has these words.
    pub fn new(flag: impl Into<String>, words: &[&str]) -> Self {
        Self { flags: vec![flag.into()], words: words.iter().map(|&word| word.into()).collect(), ..Self::default() }
    }
}
