//! Checks that the source still has everything after the checkpoint.

use tracing::info;

use super::{Source, StartError, failover, recovery, sequence};
use crate::binlog::FilePosition;
use crate::state::{Standing, Store};

/// Moves `standing` to this source and to the present mode, where that is possible without loss.
pub fn check_resumable(
    standing: &mut Standing,
    source: &mut Source<'_>,
    store: Option<&mut Store>,
) -> Result<(), StartError> {
    let reached = standing.checkpoint.next_sequence();
    let counts_anew = store.is_some() && standing.source != source.identity;
    move_to(source, standing, store)?;
    if counts_anew {
        sequence::raise(standing, reached);
    }
    Ok(())
}

fn move_to(source: &mut Source<'_>, standing: &mut Standing, store: Option<&mut Store>) -> Result<(), StartError> {
    let (settings, is_same_server) = (source.settings, standing.source == source.identity);
    let position = &mut standing.checkpoint.boundary.position;
    if settings.gtid_mode && position.gtids.is_some() {
        return failover::check_gtids(standing, source);
    }
    let Some(at) = position.file.clone().filter(|_| is_same_server) else {
        if let Some(store) = store.filter(|_| settings.master_recovery) {
            return recovery::recover(standing, source, store);
        }
        return Err(StartError::Impossible(format!(
            "the checkpoint, {position}, is from {}, and it is no file position on {}, which has {}. After a failover, \
             gtid_mode=true goes on from a stored GTID set, and master_recovery=true from the last heartbeat. To \
             choose a place yourself, start with --init_position=FILE:OFFSET",
            standing.source, settings.source.address, source.identity
        )));
    };
    check_retained(&at, source)?;
    position.gtids = if settings.gtid_mode { source.boundary_at(&at)?.gtids } else { None };
    if let Some(gtids) = &position.gtids {
        info!("gtid_mode is new, and the checkpoint is now {position}");
        standing.checkpoint.consequential = gtids.clone();
    }
    Ok(())
}

fn check_retained(at: &FilePosition, source: &mut Source<'_>) -> Result<(), StartError> {
    let files = source.connection.binlog_files()?;
    if files.iter().any(|end| end.file == at.file && at <= end) {
        return Ok(());
    }
    let (Some(oldest), Some(end)) = (files.first(), files.last()) else { return Ok(()) };
    let oldest = FilePosition::start_of(&oldest.file);
    let cause = if *at < oldest {
        format!(
            "the source has purged its binlog from the checkpoint, {at}, up to {oldest}, so the changes in that gap are missing"
        )
    } else {
        format!(
            "the checkpoint, {at}, is not in the source's binlog, which runs from {oldest} to {end}: it was reset, or lost its end in a crash"
        )
    };
    Err(StartError::Impossible(format!(
        "{cause}. Restore the missing files, or accept the loss with --init_position={oldest} and copy the tables again"
    )))
}
