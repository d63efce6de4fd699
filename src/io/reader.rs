//! A streaming reader. Chunks may end at any byte, and each is parsed in parallel.
//!
//! Invariant: at most one unfinished token is buffered, so memory is proportional to the parsed
//! rows and not to the length of a line. The result does not depend on the chunk boundaries.

use rayon::prelude::*;

use super::parse::{LabelFormat, ParsedRows, Parser};
use super::parse_error::ParseError;
use super::tokens::{MAX_TOKEN_BYTES, ParsedValue, ends_token};
use crate::error::{Error, Result};
use crate::memory::{reserve_memory, size_of_vectors};

/// The minimum size of a partition that is parsed on a separate thread.
const MIN_PARTITION_BYTES: usize = 1 << 17;

pub struct Reader<T> {
    parser: Parser<T>,
    /// The start of a token that continues in the next chunk.
    unfinished: Vec<u8>,
}

impl<T: ParsedValue> Reader<T> {
    pub fn new(label_format: LabelFormat) -> Self {
        let mut parser = Parser::new(label_format);
        parser.allows_size_line = label_format == LabelFormat::Multilabel;
        Self { parser, unfinished: Vec::new() }
    }

    pub fn parse_chunk(&mut self, chunk: &[u8]) -> Result<()> {
        let bytes = self.unfinished.len() + chunk.len();
        // A thread's rows take at most 8 bytes for each byte of text, and twice that while their
        // vectors grow.
        self.parser
            .reserve_capacity(bytes)
            .map_err(|_| Error::OutOfMemory(self.parser.estimate_bytes().max(bytes)))?;
        let _reserved = reserve_memory(size_of_vectors(2, bytes))?;
        let mut last_end = chunk.iter().rposition(|&byte| ends_token(byte));
        let buffered_bytes = last_end.map_or(bytes, |end| chunk.len() - end);
        if self.parser.label_format == LabelFormat::Multilabel
            && buffered_bytes > MAX_TOKEN_BYTES / 2
        {
            // A list of labels may be far longer than any token.
            last_end = last_end.max(chunk.iter().rposition(|&byte| byte == b','));
        }
        let first_end = chunk.iter().position(|&byte| ends_token(byte)).or(last_end);
        let mut rest = chunk;
        if let (Some(first), Some(last)) = (first_end, last_end) {
            self.unfinished.extend_from_slice(&chunk[..=first]);
            self.parser.parse(&self.unfinished)?;
            self.unfinished.clear();
            self.parse_in_parallel(&chunk[first + 1..=last])?;
            rest = &chunk[last + 1..];
        }
        if !self.parser.is_in_comment() {
            self.unfinished.extend_from_slice(&rest[..rest.len().min(MAX_TOKEN_BYTES + 1)]);
        }
        if self.unfinished.len() > MAX_TOKEN_BYTES {
            return Err(ParseError::token_too_long(
                self.parser.get_line_number(),
                &self.unfinished,
            )
            .into());
        }
        Ok(())
    }

    /// Terminates the last line, in case the text has no final newline.
    pub fn finish(&mut self) -> Result<()> {
        self.parse_chunk(b"\n")
    }

    /// The rows finished since the last call.
    pub fn take_rows(&mut self) -> ParsedRows<T> {
        self.parser.take_rows()
    }

    /// Splits `text` at line ends. This parser continues with the first partition, and each other
    /// partition gets a new parser.
    fn parse_in_parallel(&mut self, mut text: &[u8]) -> std::result::Result<(), ParseError> {
        let partition_bytes =
            MIN_PARTITION_BYTES.max(text.len().div_ceil(rayon::current_num_threads()));
        let mut partitions = Vec::new();
        while let Some(end) =
            text.get(partition_bytes..).and_then(|rest| memchr::memchr(b'\n', rest))
        {
            partitions.extend(text.split_off(..=partition_bytes + end));
        }
        partitions.extend((!text.is_empty()).then_some(text));
        let Some((first, others)) = partitions.split_first() else { return Ok(()) };

        let label_format = self.parser.label_format;
        let parse_partition = |partition: &&[u8]| {
            let mut parser = Parser::new(label_format);
            parser.parse(partition).map(|()| parser)
        };
        let (head, tails): (_, Vec<_>) = rayon::join(
            || self.parser.parse(first),
            || others.par_iter().map(parse_partition).collect(),
        );
        head?;
        for tail in tails {
            let lines_before = self.parser.get_line_number() - 1;
            self.parser.append(tail.map_err(|error| error.shift_line(lines_before))?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_in_chunks(text: &[u8], chunk: usize) -> Result<ParsedRows<f64>> {
        let mut reader = Reader::new(LabelFormat::Single);
        text.chunks(chunk).try_for_each(|chunk| reader.parse_chunk(chunk))?;
        reader.finish().map(|()| reader.take_rows())
    }

    #[test]
    fn result_is_independent_of_chunk_size() {
        let text = b"# top\r\n+1 qid:7 3:\x0c .5\t+1:-2e1 #x:y\r-1\r\n\r\n\n2.0 10:1#z";
        for chunk in 1..=text.len() {
            let rows = read_in_chunks(text, chunk).unwrap();
            assert_eq!((rows.labels, rows.offsets), (vec![1.0, -1.0, 2.0], vec![0, 2, 2, 3]));
            assert_eq!((rows.indices, rows.values), (vec![1, 3, 10], vec![-20.0, 0.5, 1.0]));
            assert_eq!((rows.largest_index, rows.blank_line_count), (Some((10, 6)), 2));
        }
    }

    #[test]
    fn line_numbers_are_correct_across_threads() {
        let mut text = b"1 1:1 2:0.25\r\n\n".repeat(100_000);
        text.extend(b"1 2:x\n");
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for chunk in [1 << 22, 700_001] {
            let message = pool.install(|| read_in_chunks(&text, chunk)).err().unwrap().to_string();
            assert!(message.starts_with("line 200001:"), "{message}");
        }
    }
}
