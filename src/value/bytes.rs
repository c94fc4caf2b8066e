//! Integers of any width up to eight bytes, and base64.

use base64_simd::STANDARD;

#[inline]
pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

#[inline]
pub(super) fn signed_little_endian(bytes: &[u8]) -> i64 {
    let unused_bits = 64_u32.wrapping_sub(8 * bytes.len() as u32);
    little_endian(bytes).cast_signed().wrapping_shl(unused_bits).wrapping_shr(unused_bits)
}

/// Puts back the trailing zeros that the binlog leaves out. `None` if there are too many bytes.
pub(super) fn zero_padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut padded = [0; N];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(padded)
}

pub(super) fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    STANDARD.encode_append(bytes, out);
}

#[inline]
pub(super) fn quoted<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(b'"');
    let result = write(out);
    out.push(b'"');
    result
}

/// Appends the first `len` bytes. A copy of fixed size is a move or two, where one of `len` bytes is a call.
#[inline]
pub(super) fn push_prefix<const N: usize>(bytes: [u8; N], len: usize, out: &mut Vec<u8>) {
    let end = out.len() + len;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}
