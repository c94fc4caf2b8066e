//! MySQL's compressed transactions and MariaDB's compressed events.

use std::io::{self, Read};

use bytes::Bytes;

use super::cursor::Cursor;
use super::{BinlogError, EVENT_BYTES_MAX, Event, EventRun, Framing, whole_events_len};

/// How much of a transaction is inflated at a time.
const STEP_BYTES: usize = 128 * 1024;

/// The events of a compressed transaction, inflated a run at a time. They have no checksums.
pub struct Payload<'a> {
    source: Box<dyn Read + 'a>,
    /// The start of the event that the last run stopped short of.
    carried: Vec<u8>,
}

impl<'a> Payload<'a> {
    pub fn parse(event: &Event<'a>) -> Result<Self, BinlogError> {
        const END_OF_FIELDS: usize = 0;
        const COMPRESSION: usize = 2;
        const ZSTD: usize = 0;
        const NONE: usize = 255;

        let mut cursor = Cursor(event.body);
        let mut compression = NONE;
        loop {
            match cursor.packed()? {
                END_OF_FIELDS => break,
                COMPRESSION => compression = Cursor(cursor.packed_bytes()?).packed()?,
                _ => drop(cursor.packed_bytes()?),
            }
        }
        let source: Box<dyn Read> = match compression {
            ZSTD => Box::new(zstd::Decoder::with_buffer(cursor.0).map_err(inflate_error)?),
            NONE => Box::new(cursor.0),
            _ => return Err(BinlogError::Malformed("compression type")),
        };
        Ok(Self { source, carried: Vec::new() })
    }

    pub fn next_run(&mut self) -> Result<Option<EventRun>, BinlogError> {
        let mut bytes = std::mem::take(&mut self.carried);
        loop {
            let read = (&mut self.source).take(STEP_BYTES as u64).read_to_end(&mut bytes).map_err(inflate_error)?;
            let whole = whole_events_len(&bytes)?;
            if whole > 0 {
                self.carried = bytes.split_off(whole);
                return Ok(Some(EventRun { bytes: Bytes::from(bytes), framing: Framing::Bare }));
            }
            if read == 0 {
                return if bytes.is_empty() { Ok(None) } else { Err(BinlogError::Truncated) };
            }
        }
    }
}

/// A byte whose low bits count the bytes of a big-endian length, that length, then a zlib stream.
pub(super) fn inflate_mariadb(bytes: &[u8]) -> Result<Vec<u8>, BinlogError> {
    let mut cursor = Cursor(bytes);
    let length_bytes = match cursor.u8()? {
        head @ 0x81..=0x84 => head & 0x07,
        _ => return Err(BinlogError::Malformed("compression header")),
    };
    let len = cursor.take(length_bytes.into())?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte));
    let mut inflated = Vec::with_capacity(len.min(STEP_BYTES));
    let limit = len.min(EVENT_BYTES_MAX) as u64 + 1;
    flate2::bufread::ZlibDecoder::new(cursor.0).take(limit).read_to_end(&mut inflated).map_err(inflate_error)?;
    if inflated.len() == len { Ok(inflated) } else { Err(BinlogError::Malformed("inflated length")) }
}

fn inflate_error(error: io::Error) -> BinlogError {
    BinlogError::Inflate(error.to_string())
}
