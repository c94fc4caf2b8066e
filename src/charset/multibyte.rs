//! Where a character ends in the East Asian character sets.

use super::Charset;

/// The bytes in the first code, assigned or not. A byte that starts no well-formed code stands alone.
#[inline(always)]
pub(super) fn code_len(charset: Charset, bytes: &[u8]) -> usize {
    use Charset::{Big5, Cp932, Eucjpms, Euckr, Gb2312, Gb18030, Gbk, Sjis, Ujis};
    match (charset, bytes) {
        (Big5, [0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE, ..])
        | (Sjis | Cp932, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC, ..])
        | (Ujis | Eucjpms, [0xA1..=0xFE, 0xA1..=0xFE, ..] | [0x8E, 0xA1..=0xDF, ..])
        | (Euckr, [0x81..=0xFE, 0x41..=0x5A | 0x61..=0x7A | 0x81..=0xFE, ..])
        | (Gb2312, [0xA1..=0xF7, 0xA1..=0xFE, ..])
        | (Gbk | Gb18030, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE, ..]) => 2,
        (Ujis | Eucjpms, [0x8F, 0xA1..=0xFE, 0xA1..=0xFE, ..]) => 3,
        (Gb18030, [0x81..=0xFE, b'0'..=b'9', 0x81..=0xFE, b'0'..=b'9', ..]) => 4,
        _ => 1,
    }
}
