//! The grammar of LIBSVM text, as a parser that can stop and resume between any two tokens.
//!
//! Invariant: each finished row has finite values and strictly increasing indices, as written in
//! the text (the base is not subtracted).

use std::collections::TryReserveError;

use super::parse_error::ParseError;
use super::tokens::{
    MAX_INDEX, MAX_TOKEN_BYTES, ParsedValue, ends_token, is_blank, is_rounded_integer, parse_entry,
    parse_index, parse_number, parse_query_id, starts_entries,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The format of the labels at the start of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LabelFormat {
    Single,
    /// A row that starts with a feature gets the label NaN.
    Optional,
    /// Any number of comma-separated labels.
    Multilabel,
}

pub struct ParsedRows<T> {
    /// The label of each row or, for multilabel rows, the number of labels.
    pub labels: Vec<f64>,
    /// The concatenated labels of multilabel rows.
    pub label_lists: Vec<f64>,
    /// The numbers of rows, features and labels in the size line, if the file starts with one.
    pub size_line: Vec<f64>,
    /// For multilabel text: the number of rows before each blank line.
    pub blank_line_rows: Vec<usize>,
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<T>,
    /// The first line that has the index 0.
    pub first_zero_line: Option<u64>,
    /// The largest index, and the first line that has it.
    pub largest_index: Option<(u32, u64)>,
    /// The number of lines with neither a row nor a comment.
    pub blank_line_count: u64,
}

impl<T> ParsedRows<T> {
    fn new() -> Self {
        Self {
            labels: Vec::new(),
            label_lists: Vec::new(),
            size_line: Vec::new(),
            blank_line_rows: Vec::new(),
            offsets: vec![0],
            indices: Vec::new(),
            values: Vec::new(),
            first_zero_line: None,
            largest_index: None,
            blank_line_count: 0,
        }
    }

    /// The number of entries in finished rows. Any later entries belong to the current row.
    fn count_finished_entries(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    fn update_index_range(&mut self, first_zero_line: Option<u64>, max_index: Option<(u32, u64)>) {
        self.first_zero_line = self.first_zero_line.or(first_zero_line);
        if max_index.map(|(index, _)| index) > self.largest_index.map(|(index, _)| index) {
            self.largest_index = max_index;
        }
    }
}

/// The line number, and the parser's state within that line.
#[derive(Clone, Copy, Default)]
struct LineState {
    lines_ended: u64,
    /// The label of the current row.
    label: Option<f64>,
    /// An index whose value follows after blanks.
    index: Option<u32>,
    /// Whether the last label was followed by a comma.
    in_list: bool,
    in_comment: bool,
    after_carriage_return: bool,
}

pub struct Parser<T> {
    rows: ParsedRows<T>,
    state: LineState,
    pub label_format: LabelFormat,
    /// The labels of the current row, for multilabel text.
    row_labels: Vec<f64>,
    /// Whether a size line is allowed: at the start of a multilabel file.
    pub allows_size_line: bool,
    /// The numbers of the current size line, except the first, which was read as a label.
    size_line: Vec<f64>,
}

impl<T: ParsedValue> Parser<T> {
    pub fn new(label_format: LabelFormat) -> Self {
        Self {
            rows: ParsedRows::new(),
            state: LineState::default(),
            label_format,
            row_labels: Vec::new(),
            allows_size_line: false,
            size_line: Vec::new(),
        }
    }

    pub fn get_line_number(&self) -> u64 {
        self.state.lines_ended + 1
    }

    pub fn is_in_comment(&self) -> bool {
        self.state.in_comment
    }

    /// Parses text whose last byte ends a token.
    pub fn parse(&mut self, mut text: &[u8]) -> Result<(), ParseError> {
        while let Some(&byte) = text.first() {
            let completes_line_end =
                std::mem::take(&mut self.state.after_carriage_return) && byte == b'\n';
            let length = match byte {
                _ if completes_line_end => 1,
                b'\n' | b'\r' => {
                    self.end_line()?;
                    self.state.after_carriage_return = byte == b'\r';
                    1
                }
                _ if self.state.in_comment || byte == b'#' => {
                    self.state.in_comment = true;
                    memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())
                }
                _ if is_blank(byte) => 1,
                _ if self.state.index.is_some() => self.parse_value(text)?,
                _ if self.state.label.is_none() || self.state.in_list => self.parse_label(text)?,
                _ => self.parse_entries(text)?,
            };
            text = &text[length..];
        }
        Ok(())
    }

    /// Starts a row, and returns the number of bytes read.
    fn parse_label(&mut self, text: &[u8]) -> Result<usize, ParseError> {
        // Concatenated files can each start with a byte order mark.
        if text.starts_with(BYTE_ORDER_MARK) {
            return Ok(BYTE_ORDER_MARK.len());
        }
        if self.label_format == LabelFormat::Multilabel {
            return self.parse_listed_label(text);
        }
        let (label, length) = match parse_number::<f64>(text) {
            Some((label, length)) if length <= MAX_TOKEN_BYTES => {
                if is_rounded_integer(label, &text[..length]) {
                    return Err(ParseError::inexact_label(self.get_line_number(), text));
                }
                (label, length)
            }
            _ if self.label_format == LabelFormat::Optional && starts_entries(text) => {
                (f64::NAN, 0)
            }
            _ => return Err(ParseError::invalid_label(self.get_line_number(), text)),
        };
        self.state.label = Some(label);
        Ok(length)
    }

    /// Reads one label of a list with its comma, if it has one.
    fn parse_listed_label(&mut self, text: &[u8]) -> Result<usize, ParseError> {
        self.state.label = Some(0.0);
        self.state.in_list = false;
        if starts_entries(text) {
            return Ok(0);
        }
        let length = text.iter().position(|&byte| byte == b',' || ends_token(byte)).unwrap_or(0);
        let token = &text[..length];
        let label = fast_float2::parse(token).ok().and_then(f64::from_finite);
        let label = label.filter(|_| length <= MAX_TOKEN_BYTES);
        let label =
            label.ok_or_else(|| ParseError::invalid_label_list(self.get_line_number(), token))?;
        if is_rounded_integer(label, token) {
            return Err(ParseError::inexact_label(self.get_line_number(), token));
        }
        self.row_labels.push(label);
        self.state.in_list = text[length] == b',';
        Ok(length + usize::from(self.state.in_list))
    }

    /// Parses entries while they are separated by single spaces. Returns the number of bytes read.
    fn parse_entries(&mut self, text: &[u8]) -> Result<usize, ParseError> {
        let mut position = 0;
        while let Some((index, value, length)) = parse_entry(&text[position..]) {
            self.rows.indices.push(index);
            self.rows.values.push(value);
            position += length;
            if text[position] != b' ' {
                break;
            }
            position += 1;
        }
        if position > 0 { Ok(position) } else { self.parse_uncommon_token(text) }
    }

    /// The slow path after a label: an entry with a sign or a blank, a number of a size line, or a
    /// `qid`. Returns the number of bytes read.
    fn parse_uncommon_token(&mut self, text: &[u8]) -> Result<usize, ParseError> {
        if let Some((index, length)) = parse_index(text) {
            self.state.index = Some(index);
            if is_blank(text[length]) {
                return Ok(length);
            }
            let value = self
                .parse_value(&text[length..])
                .ok()
                .filter(|rest| length + rest <= MAX_TOKEN_BYTES);
            return Ok(length
                + value.ok_or_else(|| ParseError::invalid_entry(self.get_line_number(), text))?);
        }
        let is_first = self.rows.indices.len() == self.rows.count_finished_entries();
        if let Some((count, length)) = parse_number::<f64>(text)
            && self.allows_size_line
            && is_first
            && self.size_line.len() < 2
        {
            self.size_line.push(count);
            return Ok(length);
        }
        parse_query_id(text)
            .filter(|_| is_first)
            .ok_or_else(|| ParseError::invalid_entry(self.get_line_number(), text))
    }

    /// Reads the value of the pending index, and returns the number of bytes read.
    fn parse_value(&mut self, text: &[u8]) -> Result<usize, ParseError> {
        let index = self.state.index.take().unwrap_or_default();
        let (value, length) =
            parse_number(text)
                .filter(|&(_, length)| length <= MAX_TOKEN_BYTES)
                .ok_or_else(|| ParseError::missing_value(self.get_line_number(), index))?;
        self.rows.indices.push(index);
        self.rows.values.push(value);
        Ok(length)
    }

    /// Reserves capacity for the maximum number of rows and entries in `bytes` more bytes of text.
    pub fn reserve_capacity(&mut self, bytes: usize) -> Result<(), TryReserveError> {
        // The shortest row is `1\n`, and the shortest entry `1:1 `.
        let rows = bytes / 2 + 1;
        let entries = bytes / 4 + 1;
        self.rows.labels.try_reserve(rows)?;
        if self.label_format == LabelFormat::Multilabel {
            self.rows.label_lists.try_reserve(rows + self.row_labels.len())?;
            self.rows.blank_line_rows.try_reserve(bytes)?;
        }
        self.rows.offsets.try_reserve(rows)?;
        self.rows.indices.try_reserve(entries)?;
        self.rows.values.try_reserve(entries)
    }

    /// The approximate bytes of the rows parsed so far.
    pub fn estimate_bytes(&self) -> usize {
        16 * self.rows.labels.len() + (4 + size_of::<T>()) * self.rows.indices.len()
    }

    fn end_line(&mut self) -> Result<(), ParseError> {
        let line = self.get_line_number();
        let rows = &mut self.rows;
        if let Some(index) = self.state.index {
            return Err(ParseError::missing_value(line, index));
        }
        let is_blank = self.state.label.is_none() && !self.state.in_comment;
        rows.blank_line_count += u64::from(is_blank);
        if is_blank && self.label_format == LabelFormat::Multilabel {
            rows.blank_line_rows.push(rows.labels.len());
        }
        self.allows_size_line &= self.state.label.is_none();
        if !self.size_line.is_empty() {
            self.end_size_line(line)?;
        } else if let Some(label) = self.state.label {
            self.end_row(label, line)?;
        }
        self.state = LineState { lines_ended: line, ..LineState::default() };
        Ok(())
    }

    fn end_size_line(&mut self, line: u64) -> Result<(), ParseError> {
        let rows = &mut self.rows;
        rows.size_line = self.row_labels.drain(..).chain(self.size_line.drain(..)).collect();
        let is_count = |n: &f64| n.fract() == 0.0 && (0.0..=MAX_INDEX as f64 + 1.0).contains(n);
        if rows.size_line.len() != 3
            || !rows.size_line.iter().all(is_count)
            || !rows.indices.is_empty()
        {
            return Err(ParseError::invalid_size_line(line));
        }
        Ok(())
    }

    fn end_row(&mut self, label: f64, line: u64) -> Result<(), ParseError> {
        let rows = &mut self.rows;
        let start = rows.count_finished_entries();
        let indices = &mut rows.indices[start..];
        let values = &mut rows.values[start..];
        if !indices.is_sorted_by(|a, b| a < b) {
            sort_row(indices, values).map_err(|index| ParseError::duplicate_index(line, index))?;
        }
        let zero_line = (indices.first() == Some(&0)).then_some(line);
        let max_index = indices.last().map(|&index| (index, line));
        rows.update_index_range(zero_line, max_index);
        rows.labels.push(if self.row_labels.is_empty() {
            label
        } else {
            self.row_labels.len() as f64
        });
        rows.label_lists.append(&mut self.row_labels);
        rows.offsets.push(rows.indices.len());
        Ok(())
    }

    /// Appends what `next` parsed. Its text must follow this parser's, and start at the start of a
    /// line.
    pub fn append(&mut self, next: Self) {
        let lines = self.state.lines_ended;
        let entries = self.rows.indices.len();
        let rows = &mut self.rows;
        let max_index = next.rows.largest_index.map(|(index, line)| (index, lines + line));
        rows.update_index_range(next.rows.first_zero_line.map(|line| lines + line), max_index);
        rows.offsets.extend(next.rows.offsets[1..].iter().map(|offset| entries + offset));
        rows.blank_line_count += next.rows.blank_line_count;
        rows.blank_line_rows
            .extend(next.rows.blank_line_rows.iter().map(|row| rows.labels.len() + row));
        rows.label_lists.extend(next.rows.label_lists);
        self.row_labels = next.row_labels;
        self.allows_size_line = false;
        rows.labels.extend(next.rows.labels);
        rows.indices.extend(next.rows.indices);
        rows.values.extend(next.rows.values);
        self.state = LineState { lines_ended: lines + next.state.lines_ended, ..next.state };
    }

    /// Returns the finished rows, and keeps the current one.
    pub fn take_rows(&mut self) -> ParsedRows<T> {
        let end = self.rows.count_finished_entries();
        let indices = self.rows.indices[end..].to_vec();
        let values = self.rows.values[end..].to_vec();
        let mut rows =
            std::mem::replace(&mut self.rows, ParsedRows { indices, values, ..ParsedRows::new() });
        rows.indices.truncate(end);
        rows.values.truncate(end);
        rows.indices.shrink_to_fit();
        rows.values.shrink_to_fit();
        rows.labels.shrink_to_fit();
        rows
    }
}

/// Sorts a row by index. Fails with a duplicate index if there is one.
fn sort_row<T: Copy>(indices: &mut [u32], values: &mut [T]) -> Result<(), u32> {
    let mut entries: Vec<(u32, T)> = indices.iter().copied().zip(values.iter().copied()).collect();
    entries.sort_unstable_by_key(|&(index, _)| index);
    for (k, (index, value)) in entries.into_iter().enumerate() {
        indices[k] = index;
        values[k] = value;
    }
    indices.array_windows().find(|[a, b]| a == b).map_or(Ok(()), |&[index, _]| Err(index))
}
