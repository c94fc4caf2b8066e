//! Servers that tests take in turn, since resetting one is many times faster than starting one.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Mutex;

use super::{Flavor, Server};

/// An idle server holds about 200 MiB. Past this count, the one unused for longest is stopped.
const IDLE_MAX: usize = 8;

static IDLE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

struct Pooled {
    server: Server,
    /// The global variables as the server started with them.
    variables: BTreeSet<Vec<String>>,
}

/// The use of a shared server.
pub struct Lease(Option<Pooled>);

impl Lease {
    pub(super) fn take(flavor: Flavor, options: &[&str]) -> Self {
        let idle = {
            let mut idle = IDLE.lock().unwrap();
            let index = idle.iter().rposition(|it| it.server.flavor == flavor && it.server.options == options);
            index.map(|index| idle.remove(index))
        };
        // What a reset cannot undo, such as a prepared XA transaction, costs a new server.
        Self(Some(idle.filter(|pooled| pooled.reset().is_ok()).unwrap_or_else(|| {
            let server = Server::private(flavor, options);
            Pooled { variables: variables(&server).unwrap(), server }
        })))
    }
}

impl Deref for Lease {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0.as_ref().expect("held until dropped").server
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut idle = IDLE.lock().unwrap();
        idle.extend(self.0.take());
        if idle.len() > IDLE_MAX {
            idle.remove(0);
        }
    }
}

impl Pooled {
    fn reset(&self) -> Result<(), String> {
        let server = &self.server;
        for session in server.try_sql(OTHER_SESSIONS)? {
            // It may have ended by itself meanwhile.
            let _ = server.try_sql(format!("KILL {}", session[0]));
        }
        if !server.try_sql("XA RECOVER")?.is_empty() {
            return Err("a transaction is prepared".to_owned());
        }
        let mut script = String::from("SET foreign_key_checks = 0, lock_wait_timeout = 5;");
        for changed in self.variables.difference(&variables(server)?) {
            let (name, value) = (&changed[0], &changed[1]);
            let quote = if value.parse::<f64>().is_ok() { "" } else { "'" };
            script += &format!("SET GLOBAL {name} = {quote}{value}{quote};");
        }
        script.extend(server.try_sql(DROP_STATEMENTS)?.into_iter().flatten());
        script += &server.flavor.spell("RESET BINARY LOGS AND GTIDS; CREATE DATABASE d");
        server.try_sql(script).map(drop)
    }
}

const OTHER_SESSIONS: &str = "SELECT id FROM information_schema.processlist
    WHERE id <> CONNECTION_ID() AND user NOT IN ('event_scheduler', 'system user')";

const DROP_STATEMENTS: &str = "
    SELECT CONCAT('DROP DATABASE `', REPLACE(schema_name, '`', '``'), '`;') FROM information_schema.schemata
    WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema');
    SELECT CONCAT('DROP USER ', QUOTE(user), '@', QUOTE(host), ';') FROM mysql.user
    WHERE user NOT IN ('root', 'maxwell', 'mariadb.sys', 'PUBLIC') AND user NOT LIKE 'mysql.%'";

/// Names and values, but for those that only report the state of the binlog.
fn variables(server: &Server) -> Result<BTreeSet<Vec<String>>, String> {
    let query = "SHOW GLOBAL VARIABLES WHERE variable_name NOT REGEXP '^gtid_(executed|purged|owned|binlog|current)'";
    Ok(server.try_sql(query)?.into_iter().collect())
}
