//! The Python binding of the LIBSVM reader. Python opens, decompresses and decodes the file, and
//! passes its chunks.

use numpy::{Element, IntoPyArray};
use pyo3::prelude::*;

use super::output::Array;
use super::pool::ThreadPool;
use crate::io::parse::{LabelFormat, ParsedRows};
use crate::io::reader::Reader;

enum AnyReader {
    F32(Reader<f32>),
    F64(Reader<f64>),
}

#[pyclass(module = "sifs_rs._core")]
pub struct LibsvmReader {
    reader: AnyReader,
    pool: ThreadPool,
}

#[pymethods]
impl LibsvmReader {
    #[new]
    fn new(single_precision: bool, labels: &str, n_threads: usize) -> PyResult<Self> {
        let label_format = match labels {
            "optional" => LabelFormat::Optional,
            "multilabel" => LabelFormat::Multilabel,
            _ => LabelFormat::Single,
        };
        let reader = if single_precision {
            AnyReader::F32(Reader::new(label_format))
        } else {
            AnyReader::F64(Reader::new(label_format))
        };
        Ok(Self { reader, pool: ThreadPool::new(n_threads)? })
    }

    /// Parses the next chunk. The last chunk must end with a newline.
    fn feed(&mut self, py: Python<'_>, chunk: &[u8]) -> PyResult<()> {
        let Self { reader, pool } = self;
        let feed = || match reader {
            AnyReader::F32(reader) => reader.parse_chunk(chunk),
            AnyReader::F64(reader) => reader.parse_chunk(chunk),
        };
        Ok(py.detach(|| pool.workers.install(feed))?)
    }

    /// The rows finished since the last call, with indices as they were written.
    fn take<'py>(&mut self, py: Python<'py>) -> ParsedArrays<'py> {
        match &mut self.reader {
            AnyReader::F32(reader) => convert_to_arrays(py, reader.take_rows()),
            AnyReader::F64(reader) => convert_to_arrays(py, reader.take_rows()),
        }
    }
}

#[derive(IntoPyObject)]
struct ParsedArrays<'py> {
    labels: Array<'py>,
    label_lists: Array<'py>,
    declared_size: Vec<usize>,
    blank_line_rows: Array<'py, usize>,
    offsets: Array<'py, usize>,
    indices: Array<'py, u32>,
    values: Bound<'py, PyAny>,
    first_zero_line: Option<u64>,
    largest_index: Option<(u32, u64)>,
    blank_lines: u64,
}

fn convert_to_arrays<T: Element>(py: Python<'_>, rows: ParsedRows<T>) -> ParsedArrays<'_> {
    ParsedArrays {
        labels: rows.labels.into_pyarray(py),
        label_lists: rows.label_lists.into_pyarray(py),
        declared_size: rows.size_line.iter().map(|&count| count as usize).collect(),
        blank_line_rows: rows.blank_line_rows.into_pyarray(py),
        offsets: rows.offsets.into_pyarray(py),
        indices: rows.indices.into_pyarray(py),
        values: rows.values.into_pyarray(py).into_any(),
        first_zero_line: rows.first_zero_line,
        largest_index: rows.largest_index,
        blank_lines: rows.blank_line_count,
    }
}
