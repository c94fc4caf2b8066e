//! The servers' character sets. No I/O.

use serde::{Deserialize, Serialize};

/// A character set, under the server's own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[rustfmt::skip]
pub enum Charset {
    Armscii8, Ascii, Big5, Binary, Cp1250, Cp1251, Cp1256, Cp1257, Cp850, Cp852, Cp866, Cp932, Dec8, Eucjpms, Euckr,
    Gb18030, Gb2312, Gbk, Geostd8, Greek, Hebrew, Hp8, Keybcs2, Koi8r, Koi8u, Latin1, Latin2, Latin5, Latin7, Macce,
    Macroman, Sjis, Swe7, Tis620, Ucs2, Ujis, Utf16, Utf16le, Utf32, Utf8mb3, Utf8mb4,
}
