//! MariaDB's COMPRESSED columns.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use super::ValueError;
use super::bytes::big_endian;

const MALFORMED: ValueError = ValueError::Malformed("compressed column");
/// The most that `max_allowed_packet` can be.
const INFLATED_BYTES_MAX: u64 = 1 << 30;

/// A header byte of zero comes before a plain value. Otherwise its high half names the method, bit 3 says that the
/// stream has no zlib wrapper, and its low bits give the width of the inflated length, which follows.
pub(super) fn inflate(bytes: &[u8]) -> Result<Cow<'_, [u8]>, ValueError> {
    let (header, rest) = match bytes {
        [] => return Ok(Cow::Borrowed(bytes)),
        [0, plain @ ..] => return Ok(Cow::Borrowed(plain)),
        [header @ 0x80..0x90, rest @ ..] => (header, rest),
        _ => return Err(MALFORMED),
    };
    let (len, stream) = rest.split_at_checked(usize::from(header & 7)).ok_or(MALFORMED)?;
    let len = big_endian(len);
    if len > INFLATED_BYTES_MAX {
        return Err(ValueError::TooLarge);
    }
    // The buffer grows with what the stream really holds, not with what the header claims.
    let mut plain = Vec::new();
    let read = match header & 8 {
        0 => ZlibDecoder::new(stream).take(len + 1).read_to_end(&mut plain),
        _ => DeflateDecoder::new(stream).take(len + 1).read_to_end(&mut plain),
    };
    if read.is_ok_and(|read| read as u64 == len) { Ok(Cow::Owned(plain)) } else { Err(MALFORMED) }
}
