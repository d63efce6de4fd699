//! Every input gives a valid matrix or an error, and the result is independent of the chunk size.
//!
//! The first byte selects the chunk size and the label format. Run it with `make fuzz-text`.
#![no_main]

// The chunked reader is private, so its source is compiled in.
#[allow(dead_code)]
#[path = "../src/error.rs"]
mod error;
#[allow(dead_code, unused_imports)]
#[path = "../src/io/mod.rs"]
mod io;
#[allow(dead_code, unused_imports)]
#[path = "../src/memory/mod.rs"]
mod memory;

/// The parsed fields that must not depend on the chunk size.
#[derive(Debug, PartialEq)]
struct Contents {
    /// As bits, since a missing label is NaN.
    labels: Vec<u64>,
    label_lists: Vec<f64>,
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f32>,
}

fn read_in_chunks(
    text: &[u8],
    chunk_size: usize,
    label_format: io::parse::LabelFormat,
) -> Option<Contents> {
    let mut reader = io::reader::Reader::<f32>::new(label_format);
    text.chunks(chunk_size).try_for_each(|chunk| reader.parse_chunk(chunk)).ok()?;
    reader.finish().ok()?;
    let io::parse::ParsedRows { labels, label_lists, offsets, indices, values, .. } =
        reader.take_rows();
    assert_eq!(offsets.len(), labels.len() + 1);
    let labels = labels.into_iter().map(f64::to_bits).collect();
    Some(Contents { labels, label_lists, offsets, indices, values })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&selector, text)) = bytes.split_first() else { return };
    let label_formats = [
        io::parse::LabelFormat::Single,
        io::parse::LabelFormat::Optional,
        io::parse::LabelFormat::Multilabel,
    ];
    let chunk_size = 1 + usize::from(selector / 3);
    let label_format = label_formats[usize::from(selector % 3)];
    assert_eq!(
        read_in_chunks(text, chunk_size, label_format),
        read_in_chunks(text, usize::MAX, label_format)
    );
    // sprs checks the structure as it is built.
    if let Ok(io::Libsvm { matrix, labels, .. }) = io::read_libsvm(text, Default::default()) {
        assert!(matrix.data().iter().chain(&labels).all(|x| x.is_finite()));
    }
});
