//! Decompression of bzip2 and xz. Python's standard readers silently stop at a later stream that is
//! corrupt or follows padding, and so lose data.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Mutex, PoisonError};

use bzip2::bufread::BzDecoder;
use liblzma::bufread::XzDecoder;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::memory::reserve_memory;

const BUFFER_BYTES: usize = 1 << 16;
/// The size of the decoder's tables for the largest bzip2 block.
const DECODER_BYTES: usize = 4 << 20;

/// A Python object whose `read` returns bytes.
struct PythonFile(Py<PyAny>);

impl Read for PythonFile {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        Python::attach(|py| {
            let data = self.0.call_method1(py, "read", (buffer.len(),))?;
            let data: &[u8] = data.extract(py).map_err(PyErr::from)?;
            io::Write::write_all(&mut buffer, data).map(|()| data.len())
        })
    }
}

/// A reader of concatenated bzip2 streams, each of which may be followed by NUL or newline padding.
/// It holds the decoder of the current stream, or `None` at the end of the file.
struct MultiStreamBzip2(Option<BzDecoder<BufReader<PythonFile>>>);

impl Read for MultiStreamBzip2 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            let byte_count = stream.read(buffer)?;
            if byte_count > 0 || buffer.is_empty() {
                return Ok(byte_count);
            }
            let has_more = skip_padding(stream.get_mut())?;
            let finished_stream = self.0.take().filter(|_| has_more);
            self.0 = finished_stream.map(|stream| BzDecoder::new(stream.into_inner()));
        }
        Ok(0)
    }
}

/// Skips NUL and newline bytes, and returns whether any data follows.
fn skip_padding(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match file.fill_buf()?.first() {
            Some(0 | b'\r' | b'\n') => file.consume(1),
            next => return Ok(next.is_some()),
        }
    }
}

/// A file object that decompresses another.
#[pyclass(frozen, module = "sifs_rs._core")]
pub struct Decompressed(Mutex<Box<dyn Read + Send>>);

#[pymethods]
impl Decompressed {
    #[staticmethod]
    fn bzip2(file: Py<PyAny>) -> PyResult<Self> {
        let _reserved = reserve_memory(DECODER_BYTES)?;
        Ok(Self(Mutex::new(Box::new(MultiStreamBzip2(Some(BzDecoder::new(buffer_file(file))))))))
    }

    #[staticmethod]
    fn xz(file: Py<PyAny>) -> Self {
        Self(Mutex::new(Box::new(XzDecoder::new_multi_decoder(buffer_file(file)))))
    }

    /// Returns up to `size` bytes, or none at the end of the file. Corrupt data raises an `OSError`
    /// with no `errno`.
    fn read<'py>(&self, py: Python<'py>, size: usize) -> PyResult<Bound<'py, PyBytes>> {
        let _reserved = reserve_memory(2 * size)?;
        let mut data = Vec::with_capacity(size);
        py.detach(|| {
            let mut decoder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            decoder.as_mut().take(size as u64).read_to_end(&mut data)
        })?;
        Ok(PyBytes::new(py, &data))
    }
}

fn buffer_file(file: Py<PyAny>) -> BufReader<PythonFile> {
    BufReader::with_capacity(BUFFER_BYTES, PythonFile(file))
}
