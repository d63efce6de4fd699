//! Syntax errors in LIBSVM text. Each names the line, the token and its likely cause.

use super::tokens::{MAX_INDEX, MAX_TOKEN_BYTES, ends_token};
use crate::error::Error;

const MAX_QUOTED_CHARACTERS: usize = 40;

/// A syntax error, with its line number.
pub struct ParseError {
    line: u64,
    message: String,
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Error::Invalid(format!("line {}: {}", error.line, error.message))
    }
}

impl ParseError {
    /// The same error, with `line_count` added to its line number.
    pub fn shift_line(self, line_count: u64) -> Self {
        Self { line: self.line + line_count, ..self }
    }

    pub fn duplicate_index(line: u64, index: u32) -> Self {
        Self {
            line,
            message: format!("index {index} is repeated; expected each index once in a row"),
        }
    }

    pub fn token_too_long(line: u64, text: &[u8]) -> Self {
        Self::new(line, text, "a label or index:value", |_| "")
    }

    pub fn invalid_label(line: u64, text: &[u8]) -> Self {
        Self::new(line, text, "a numeric label", diagnose_label_error)
    }

    pub fn invalid_label_list(line: u64, token: &[u8]) -> Self {
        Self::new(line, token, "numeric labels separated by single commas", |token| {
            if token.contains(';') {
                "labels must be separated by commas"
            } else {
                diagnose_label_error(token)
            }
        })
    }

    pub fn invalid_size_line(line: u64) -> Self {
        let message = "expected labels separated by commas and then index:value, or a size line of three \
                       integers: rows, features and labels";
        Self { line, message: message.into() }
    }

    pub fn inexact_label(line: u64, text: &[u8]) -> Self {
        Self::new(
            line,
            text,
            "a label that float64 represents exactly",
            |_| "rounding could merge two classes, so use smaller labels; write a real target with an exponent",
        )
    }

    pub fn missing_value(line: u64, index: u32) -> Self {
        Self::invalid_entry(line, format!("{index}:").as_bytes())
    }

    pub fn invalid_entry(line: u64, text: &[u8]) -> Self {
        let index =
            get_first_token(text).split(':').next().and_then(|index| index.parse::<f64>().ok());
        let expected = if index.is_some_and(|index| index > MAX_INDEX as f64) {
            &format!("index:value with an index of at most {MAX_INDEX}")
        } else {
            "index:value"
        };
        Self::new(line, text, expected, diagnose_entry_error)
    }

    /// An error that quotes the first token of `text`. `diagnose_error` is used if no general cause
    /// applies.
    fn new(
        line: u64,
        text: &[u8],
        expected: &str,
        diagnose_error: fn(&str) -> &'static str,
    ) -> Self {
        let token = get_first_token(text);
        let cause = if token.chars().any(|c| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
            "this looks like a binary file, or text in an encoding other than UTF-8 or UTF-16 with a byte order mark"
        } else if token.chars().any(|c| c.is_whitespace() || c == '\u{2212}') {
            "it has a typographic space or minus sign; use the ASCII characters"
        } else if token.matches([',', ';']).count() > 3 {
            CSV_HINT
        } else if token.len() > MAX_TOKEN_BYTES {
            &format!("a token may be at most {MAX_TOKEN_BYTES} bytes long")
        } else {
            diagnose_error(&token)
        };
        let quoted: String = token.chars().take(MAX_QUOTED_CHARACTERS).collect();
        let ellipsis = if quoted.len() < token.len() { "..." } else { "" };
        let separator = if cause.is_empty() { "" } else { ": " };
        let message = format!(
            "expected {expected}, found '{}{ellipsis}'{separator}{cause}",
            quoted.escape_debug()
        );
        Self { line, message }
    }
}

const CSV_HINT: &str = "this looks like a CSV file (or a multilabel one, which needs multilabel=True or --multilabel), and LIBSVM text is 'label index:value index:value'";

fn get_first_token(text: &[u8]) -> String {
    let text = &text[..text.len().min(MAX_TOKEN_BYTES + 1)];
    String::from_utf8_lossy(text.split(|&byte| ends_token(byte)).next().unwrap_or_default())
        .into_owned()
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

fn diagnose_label_error(token: &str) -> &'static str {
    if token.split(',').count() > 1 && token.split(',').all(|part| part.parse::<i64>().is_ok()) {
        "for multilabel rows, use multilabel=True or --multilabel; or is this a decimal comma, or a CSV file?"
    } else if token.contains([',', ';']) {
        CSV_HINT
    } else if token.split_once(':').is_some_and(|(index, _)| is_number(index)) {
        "the row has no label, and training needs one"
    } else if is_number(token) {
        "labels must be finite"
    } else {
        "labels must be numbers, and a title or header line must start with #"
    }
}

fn diagnose_entry_error(token: &str) -> &'static str {
    let Some((index, value)) = token.split_once(':') else {
        return if token.contains([',', ';']) {
            CSV_HINT
        } else {
            "a value needs its index; is this a dense table, a title or size line (which needs multilabel=True or --multilabel), or a truncated file?"
        };
    };
    let index = index.strip_prefix('+').unwrap_or(index);
    if index == "qid" {
        "a numeric qid must directly follow the label"
    } else if index.is_empty() || !index.bytes().all(|byte| byte.is_ascii_digit()) {
        "an index must be an integer that is not negative"
    } else if value.is_empty() {
        "the value is missing; is the file truncated?"
    } else if value.contains(':') {
        "it has more than one colon"
    } else if value.ends_with([',', ';']) || value.contains(';') {
        "entries must be separated by spaces"
    } else if value.contains(',') {
        "is that a decimal comma? Use a point"
    } else if !is_number(value) {
        "the value is not a decimal number"
    } else if index.parse().is_ok_and(|index: u64| index <= MAX_INDEX) {
        "values must be finite, and within the range of their type"
    } else {
        ""
    }
}
