//! Mends a file whose last write was cut short by a crash or a full disk.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

const CHUNK_BYTES: usize = 64 << 10;

/// Cuts off a last line that has no line feed. It was never acknowledged, so its row will be sent again.
///
/// `writer` cannot be read from, so `path` is opened too.
pub(super) fn mend(mut writer: &File, path: &Path, name: &str) -> io::Result<()> {
    let length = writer.metadata()?.len();
    if length == 0 {
        return Ok(());
    }
    let Ok(reader) = File::open(path) else {
        tracing::warn!("cannot read {name}, so a last line that a crash has cut short would stay");
        return Ok(());
    };
    let start = last_line_start(&reader, length)?;
    if start == length {
        return Ok(());
    }
    let mut first = [0];
    reader.read_exact_at(&mut first, start)?;
    // A power cut can leave zeros. Any other text is not a message, and not ours to remove.
    if !matches!(first, [b'{' | 0]) {
        writer.seek(SeekFrom::End(0))?;
        return writer.write_all(b"\n");
    }
    writer.set_len(start)?;
    writer.seek(SeekFrom::End(0))?;
    tracing::warn!("removed an unfinished last line of {} bytes from {name}", length - start);
    Ok(())
}

fn last_line_start(file: &File, mut end: u64) -> io::Result<u64> {
    let mut buffer = vec![0; CHUNK_BYTES];
    while end > 0 {
        let start = end.saturating_sub(CHUNK_BYTES as u64);
        let chunk = &mut buffer[..(end - start) as usize];
        file.read_exact_at(chunk, start)?;
        if let Some(offset) = memchr::memrchr(b'\n', chunk) {
            return Ok(start + offset as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
