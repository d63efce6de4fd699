//! A fast path for short decimals. It reads eight bytes at a time, because a branch on the number
//! of digits would be mispredicted.
//!
//! Invariant: a value is an integer below 10⁹ divided by a power of ten. Both are exact in `f64`,
//! so their quotient is correctly rounded, and equals the result of the standard parser.

const POWERS_OF_TEN: [u64; 9] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
const EACH_BYTE: u64 = u64::MAX / 0xff;

/// The value and the number of the leading digits of `text`, up to eight. Returns `None` if there
/// is no digit, or if `text` is shorter than eight bytes.
#[inline(always)]
pub fn parse_leading_digits(text: &[u8]) -> Option<(u64, usize)> {
    let word = u64::from_le_bytes(*text.first_chunk()?) ^ (0x30 * EACH_BYTE);
    // A byte above 9 gets its top bit set. A carry only corrupts the bytes after it.
    let non_digits = (word.wrapping_add(0x76 * EACH_BYTE) | word) & (0x80 * EACH_BYTE);
    let count = non_digits.trailing_zeros() / 8;
    // Shift the digits to the top, then merge neighbours into values of 2, 4 and 8 digits.
    let ones = word.checked_shl(64 - 8 * count)?;
    let twos = ones.wrapping_mul(10).wrapping_add(ones >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = twos.wrapping_mul(100).wrapping_add(twos >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff, count as usize))
}

/// Parses a number such as `-0.0625`, with one digit before the point and a trailing space. Returns
/// its value and its length.
#[inline(always)]
pub fn parse_short_decimal(text: &[u8]) -> Option<(f64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let [integer_digit @ b'0'..=b'9', b'.', ref rest @ ..] = text[sign..] else { return None };
    let (fraction, count) =
        parse_leading_digits(rest).filter(|&(_, count)| rest.get(count) == Some(&b' '))?;
    let denominator = POWERS_OF_TEN[count];
    let magnitude = (u64::from(integer_digit - b'0') * denominator + fraction) as i64 as f64
        / denominator as i64 as f64;
    Some((f64::from_bits(magnitude.to_bits() | (sign as u64) << 63), sign + 2 + count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_decimals_match_the_standard_parser() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200_000 {
            let fraction: String = (0..rng.usize(1..11)).map(|_| rng.digit(10)).collect();
            let token = format!("{}{}.{fraction}", ["", "-"][rng.usize(..2)], rng.digit(10));
            let expected = (token.parse::<f64>().unwrap().to_bits(), token.len());
            let actual = parse_short_decimal(format!("{token} 12:0.5 é").as_bytes());
            assert_eq!(
                actual.map(|(x, length)| (x.to_bits(), length)),
                (fraction.len() <= 8).then_some(expected)
            );
        }
    }

    #[test]
    fn parsing_stops_at_the_first_non_digit() {
        for byte in 0..=u8::MAX {
            let actual = parse_leading_digits(&[b'4', b'2', byte, b':', b'1', b'1', b'1', b'1']);
            let expected =
                if byte.is_ascii_digit() { (420 + u64::from(byte - b'0'), 3) } else { (42, 2) };
            assert_eq!(actual, Some(expected));
        }
    }
}
