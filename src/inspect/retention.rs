//! How long the source keeps its binlog, which is how long the daemon may be down.

use jiff::SignedDuration;
use tracing::warn;

use crate::source::{Connection, SourceError};

const ADVISED_MIN: SignedDuration = SignedDuration::from_hours(24);

/// Says how long that is, or warns that it is too short.
pub(super) fn check_retention(connection: &mut Connection) -> Result<Option<String>, SourceError> {
    let (kept, mend) = match rds_retention(connection)? {
        Some(kept) => (kept, "CALL mysql.rds_set_configuration('binlog retention hours', 168);"),
        None => match expiry(connection)? {
            Some(kept) => {
                (kept, "SET GLOBAL binlog_expire_logs_seconds = 604800; and set it in the configuration too.")
            }
            None => return Ok(Some("the source never purges its binlog by age".into())),
        },
    };
    if kept >= ADVISED_MIN {
        return Ok(Some(format!("the source keeps its binlog for {kept:#}")));
    }
    warn!("the source keeps its binlog for only {kept:#}, so a longer outage loses changes. Run: {mend}");
    Ok(None)
}

/// RDS and Aurora purge by a setting of their own, and as soon as they can where that is NULL.
fn rds_retention(connection: &mut Connection) -> Result<Option<SignedDuration>, SourceError> {
    let sql = "SELECT IFNULL(value, 0) FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
    match connection.query(sql) {
        Err(SourceError::Server { .. }) => Ok(None),
        rows => rows?.first().map(|row| Ok(SignedDuration::from_hours(row.parse::<u32>(0)?.into()))).transpose(),
    }
}

/// `None` if files never expire.
fn expiry(connection: &mut Connection) -> Result<Option<SignedDuration>, SourceError> {
    let rows = connection.query("SHOW GLOBAL VARIABLES LIKE '%expire_logs%'")?;
    let value = |name: &str| rows.iter().find(|row| row.bytes(0) == Some(name.as_bytes()))?.text(1).ok();
    let count = |name| value(name)?.parse::<u32>().ok().filter(|&count| count > 0).map(i64::from);
    let seconds = count("binlog_expire_logs_seconds").or_else(|| Some(count("expire_logs_days")? * 86_400));
    Ok(seconds.filter(|_| value("binlog_expire_logs_auto_purge") != Some("OFF")).map(SignedDuration::from_secs))
}
