//! [`read_libsvm`], which reads a full LIBSVM file into a CSR matrix.

use std::io::Read;

use sprs::CsMatI;

use super::parse::LabelFormat;
use super::reader::Reader;
use crate::error::{Result, ensure};

const CHUNK_BYTES: u64 = 4 << 20;

/// The column numbering for [`read_libsvm`]. Read a test file with the training file's index base
/// and number of features.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LibsvmOptions {
    /// Whether indices start at 0 instead of 1. Default: true if the index 0 occurs in the file.
    pub zero_based: Option<bool>,
    /// The number of columns. Default: the minimum that includes the largest index.
    pub n_features: Option<usize>,
}

/// The result of [`read_libsvm`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Libsvm {
    /// Compressed sparse rows.
    pub matrix: CsMatI<f64, u32, usize>,
    /// One for each row.
    pub labels: Vec<f64>,
    /// Whether the first column has index 0 in the text.
    pub zero_based: bool,
}

/// Reads UTF-8 LIBSVM text.
pub fn read_libsvm(mut source: impl Read, options: LibsvmOptions) -> Result<Libsvm> {
    let mut reader = Reader::<f64>::new(LabelFormat::Single);
    let mut chunk = Vec::new();
    while source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        reader.parse_chunk(&chunk)?;
        chunk.clear();
    }
    reader.finish()?;
    let mut rows = reader.take_rows();
    ensure!(!rows.labels.is_empty(), "the file has no rows");
    let zero_based = options.zero_based.unwrap_or(rows.first_zero_line.is_some());
    if let Some(line) = rows.first_zero_line {
        ensure!(zero_based, "line {line}: index 0 is invalid with zero_based=false");
    }
    let base = u32::from(!zero_based);
    rows.indices.iter_mut().for_each(|index| *index -= base);
    let (max_index, line) = rows.largest_index.unwrap_or((base, 1));
    let min_width = (max_index - base) as usize + 1;
    let width = options.n_features.unwrap_or(min_width);
    ensure!(
        width >= min_width,
        "line {line}: index {max_index} is out of range for n_features={width}"
    );
    ensure!(width <= u32::MAX as usize, "n_features={width} is too large for 32-bit indices");
    let matrix = CsMatI::new((rows.labels.len(), width), rows.offsets, rows.indices, rows.values);
    Ok(Libsvm { matrix, labels: rows.labels, zero_based })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_text(
        text: &str,
        zero_based: Option<bool>,
        n_features: Option<usize>,
    ) -> Result<Libsvm> {
        read_libsvm(text.as_bytes(), LibsvmOptions { zero_based, n_features })
    }

    #[test]
    fn test_file_uses_the_options_of_the_training_file() {
        let train = read_text("1 0:1 4:1", None, None).unwrap();
        let test = read_text("1 2:1", Some(train.zero_based), Some(train.matrix.cols())).unwrap();
        assert_eq!((test.matrix.shape(), test.matrix.indices()), ((1, 5), &[2][..]));
        assert_eq!(read_text("1 2:1", None, None).unwrap().matrix.indices(), [1]);
    }

    #[test]
    fn out_of_range_indices_are_rejected() {
        let get_message = |result: Result<Libsvm>| result.unwrap_err().to_string();
        assert!(
            get_message(read_text("1 1:1\n1 0:1", Some(false), None))
                .starts_with("line 2: index 0")
        );
        assert!(
            get_message(read_text("1 3:1", None, Some(2)))
                .contains("out of range for n_features=2")
        );
        assert!(get_message(read_text("1 3:1", None, Some(usize::MAX))).contains("too large"));
    }
}
