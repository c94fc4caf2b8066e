//! Integers as decimal digits, eight at a time in one register.

use super::bytes::push_prefix;

pub(super) const POWERS_OF_TEN: [u32; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
const EIGHT_DIGITS: u64 = 100_000_000;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// One digit in each byte, the leading one lowest. Each step splits every lane in two, dividing by multiplication.
#[inline]
fn spread(number: u64) -> u64 {
    debug_assert!(number < EIGHT_DIGITS);
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((twos - tens * 10) << 8)
}

/// The two digits of a number below 100.
#[inline(always)]
pub(super) fn pair(number: u64) -> [u8; 2] {
    // A power of two in length, so that the mask makes a bounds check needless.
    static PAIRS: [[u8; 2]; 128] = {
        let mut pairs = [[0; 2]; 128];
        let mut number = 0;
        while number < 100 {
            pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
            number += 1;
        }
        pairs
    };
    debug_assert!(number < 100);
    PAIRS[number as usize % PAIRS.len()]
}

#[inline]
fn push_last_digits(digits: u64, count: usize, out: &mut Vec<u8>) {
    push_prefix(((digits | ASCII_ZEROS) >> (64 - 8 * count)).to_le_bytes(), count, out);
}

#[inline]
fn write_short(number: u64, out: &mut Vec<u8>) {
    let digits = spread(number);
    let leading_zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    push_last_digits(digits, 8 - leading_zeros, out);
}

#[inline]
pub(super) fn write_unsigned(number: u64, out: &mut Vec<u8>) {
    if number < EIGHT_DIGITS { write_short(number, out) } else { write_long(number, out) }
}

fn write_long(number: u64, out: &mut Vec<u8>) {
    let high = number / EIGHT_DIGITS;
    if high < EIGHT_DIGITS {
        write_short(high, out);
    } else {
        write_short(high / EIGHT_DIGITS, out);
        push_last_digits(spread(high % EIGHT_DIGITS), 8, out);
    }
    push_last_digits(spread(number % EIGHT_DIGITS), 8, out);
}

#[inline]
pub(super) fn write_signed(number: i64, out: &mut Vec<u8>) {
    if number < 0 {
        out.push(b'-');
    }
    write_unsigned(number.unsigned_abs(), out);
}

/// Appends exactly `width` digits, 1 to 9, of a number that fits in them.
#[inline(always)]
pub(super) fn write_padded(number: u32, width: usize, out: &mut Vec<u8>) {
    let mut number = u64::from(number);
    if width == 9 {
        out.push(b'0' + (number / EIGHT_DIGITS) as u8);
        number %= EIGHT_DIGITS;
    }
    push_last_digits(spread(number), width.min(8), out);
}
