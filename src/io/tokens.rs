//! The tokens of LIBSVM text: numbers, indices and entries.
//!
//! Each `parse_` function reads the start of `text`, and returns the value with its length in
//! bytes.

use super::digits;

/// The maximum index, for which the width of a zero-based matrix still fits an `i32`.
pub const MAX_INDEX: u64 = i32::MAX as u64 - 1;
/// The maximum length of a token. The exact decimal form of any `f64` takes a quarter of this.
pub const MAX_TOKEN_BYTES: usize = 4096;

/// A storage type for parsed values.
pub trait ParsedValue: Copy + Send {
    /// `None` unless the value is finite in this type.
    fn from_finite(value: f64) -> Option<Self>;
}

impl ParsedValue for f64 {
    fn from_finite(value: f64) -> Option<Self> {
        value.is_finite().then_some(value)
    }
}

impl ParsedValue for f32 {
    fn from_finite(value: f64) -> Option<Self> {
        Some(value as f32).filter(|value| value.is_finite())
    }
}

/// A space, a tab, a vertical tab or a form feed.
#[inline(always)]
pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0x0b | 0x0c)
}

#[inline(always)]
pub fn ends_token(byte: u8) -> bool {
    is_blank(byte) || matches!(byte, b'\n' | b'\r' | b'#')
}

/// Parses a finite number that extends to the end of its token.
#[inline(always)]
pub fn parse_number<T: ParsedValue>(text: &[u8]) -> Option<(T, usize)> {
    let (value, length) = match *text {
        // Counts and 0/1 data are single digits.
        [digit @ b'0'..=b'9', b' ', ..] => (f64::from(digit - b'0'), 1),
        _ => digits::parse_short_decimal(text).or_else(|| fast_float2::parse_partial(text).ok())?,
    };
    let value = T::from_finite(value)?;
    text.get(length).is_some_and(|&byte| ends_token(byte)).then_some((value, length))
}

/// Whether `token` is an integer that `label` does not represent exactly, so that two classes could
/// merge.
#[inline]
pub fn is_rounded_integer(label: f64, token: &[u8]) -> bool {
    if label.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 {
        return false;
    }
    let token = String::from_utf8_lossy(token);
    let integer_part =
        token.trim_start_matches(['+', '-', '0']).split('.').next().unwrap_or_default();
    !token.contains(['e', 'E']) && integer_part != format!("{:.0}", label.abs())
}

/// Parses `index:` with no sign.
#[inline(always)]
fn parse_unsigned_index(text: &[u8]) -> Option<(u32, usize)> {
    let mut index = 0;
    let mut digit_count = 0;
    while let digit @ b'0'..=b'9' = *text.get(digit_count)? {
        index = 10 * index + u64::from(digit - b'0');
        digit_count += 1;
        if index > MAX_INDEX {
            return None;
        }
    }
    (digit_count > 0 && text[digit_count] == b':').then_some((index as u32, digit_count + 1))
}

/// Parses `index:` or `+index:`.
pub fn parse_index(text: &[u8]) -> Option<(u32, usize)> {
    let sign = usize::from(text.starts_with(b"+"));
    let (index, length) = parse_unsigned_index(&text[sign..])?;
    Some((index, sign + length)).filter(|&(_, length)| length <= MAX_TOKEN_BYTES)
}

/// Parses `index:value` with no `+` before the index and no blank after the colon.
#[inline(always)]
pub fn parse_entry<T: ParsedValue>(text: &[u8]) -> Option<(u32, T, usize)> {
    let (index, start) = parse_unsigned_index(text)?;
    let (value, length) = parse_number(&text[start..])?;
    Some((index, value, start + length)).filter(|&(_, _, length)| length <= MAX_TOKEN_BYTES)
}

pub fn starts_entries(text: &[u8]) -> bool {
    parse_index(text).is_some() || parse_query_id(text).is_some()
}

/// Parses a query id such as `qid:3`, which follows the label in ranking files. Returns only its
/// length.
pub fn parse_query_id(text: &[u8]) -> Option<usize> {
    let (_, length) = parse_number::<f64>(text.strip_prefix(b"qid:")?)?;
    Some(4 + length).filter(|&length| length <= MAX_TOKEN_BYTES)
}
