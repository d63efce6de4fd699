//! Prediction with fitted models, whose coefficients may be sparse:
//!
//! ```text
//! z_ik = Σ_j x_ij·w_kj      over the stored j of row i, in order
//! ```
//!
//! | method | used for | cost |
//! |---|---|---|
//! | each row with each model | few rows, or at most two dense models | no setup |
//! | a [`Panel`] with a dense table | the other cases | entries × models |
//! | a panel with a sparse table | models that share few features | the non-zero products |
//!
//! The tables have only the columns that some model uses, so neither time nor memory depends on the
//! number of features. X is copied at most one panel at a time, unless it is CSC.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::access::{MatrixAccess, with_typed_matrix};
use super::feature_table::{Arithmetic, FeatureTable};
use super::lines::{LineAccess, Lines, Pattern};
use super::panel::Panel;
use super::storage::{Matrix, Order};
use super::subset::{ABSENT, build_column_map};
use super::values::{Real, Values, with_values};
use crate::error::{Result, ensure};
use crate::linalg::simd::{Target, with_simd};
use crate::linalg::vector::list_indices;
use crate::memory::{reserve_memory, size_of_entries, size_of_vectors};

/// The maximum number of entries in a dense table, and in a copy of a panel.
const MAX_BUFFER_LEN: usize = 1 << 22;
/// The entries that are validated at a time for one model, so that they stay in the cache beside it.
const VALIDATED_LEN: usize = 1 << 13;
/// Up to this many dense models, a table is never faster. A row's scores then do not depend on the
/// other rows, which the keys that assign the folds require.
const MAX_DIRECT_MODELS: usize = 2;
/// The cost of adding a coefficient to a table, or of a binary search, in reads of a sparse entry.
const LOOKUP_COST: usize = 4;
/// A table is sparse if at most one in this many of its entries is non-zero.
const MIN_SPARSE_TABLE_RATIO: usize = 20;
/// A vector over all the columns is used if it has at most this many elements per entry read.
const MAX_COLUMNS_PER_ENTRY: usize = 8;

/// The coefficients of one model.
#[derive(Clone, Copy)]
pub enum Coefficients<'a> {
    Dense(&'a [f64]),
    /// Sorted column indices, and their values.
    Sparse(&'a [u32], &'a [f64]),
}

impl Coefficients<'_> {
    pub fn to_dense(self, width: usize) -> Vec<f64> {
        match self {
            Self::Dense(values) => values.to_vec(),
            Self::Sparse(..) => {
                let mut dense = vec![0.0; width];
                self.for_each_nonzero(|j, w| dense[j as usize] = w);
                dense
            }
        }
    }

    fn count_stored(self) -> usize {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values.len()
    }

    #[inline(always)]
    fn for_each_nonzero(self, mut visit: impl FnMut(u32, f64)) {
        let visit = |(j, &w): (u32, &f64)| {
            if w != 0.0 {
                visit(j, w);
            }
        };
        match self {
            Self::Dense(values) => (0..).zip(values).for_each(visit),
            Self::Sparse(columns, values) => columns.iter().copied().zip(values).for_each(visit),
        }
    }
}

/// The columns that a set of models uses. Several calls of [`Matrix::predict`] can share it.
pub struct ModelIndex {
    /// Sorted.
    columns: Vec<u32>,
    /// The inverse of `columns`. It is empty if the models are too wide, as with hashed features.
    column_map: Vec<u32>,
    /// The coefficients of each of `columns`, if few are non-zero.
    sparse_table: Option<Lines<'static>>,
}

impl ModelIndex {
    /// `entry_count` is the number of entries of X and of `models`.
    fn new(models: &[Coefficients], width: usize, entry_count: usize) -> Self {
        let has_map = width <= MAX_COLUMNS_PER_ENTRY * entry_count;
        let mut is_used = vec![false; if has_map { width } else { 0 }];
        let mut columns = Vec::new();
        let mut nonzero_count = 0;
        for model in models {
            model.for_each_nonzero(|j, _| {
                nonzero_count += 1;
                if has_map { is_used[j as usize] = true } else { columns.push(j) }
            });
        }
        columns.sort_unstable();
        columns.dedup();
        columns.extend((0..).zip(is_used).filter_map(|(j, is_used)| is_used.then_some(j)));
        let column_map = if has_map { build_column_map(&columns, width) } else { Vec::new() };
        let mut index = Self { columns, column_map, sparse_table: None };
        if MIN_SPARSE_TABLE_RATIO * nonzero_count < index.columns.len() * models.len() {
            let mut offsets = vec![0];
            let mut indices = Vec::with_capacity(nonzero_count);
            let mut values = Vec::with_capacity(nonzero_count);
            for model in models {
                model.for_each_nonzero(|j, w| {
                    indices.push(index.find_local_index(j));
                    values.push(w);
                });
                offsets.push(indices.len());
            }
            let by_model = Lines {
                count: models.len(),
                length: index.columns.len(),
                pattern: Some(Pattern { offsets: offsets.into(), indices: indices.into() }),
                values: Values::F64(values.into()),
            };
            index.sparse_table = Some(by_model.transpose(false));
        }
        index
    }

    #[inline(always)]
    fn find_local_index(&self, column: u32) -> u32 {
        match self.column_map.get(column as usize) {
            Some(&local_index) => local_index,
            None => self.columns.binary_search(&column).map_or(ABSENT, |k| k as u32),
        }
    }

    /// The dense coefficients of `model` on the columns in use.
    fn select_coefs(&self, model: Coefficients) -> Vec<f64> {
        let mut coefs = vec![0.0; self.columns.len()];
        model.for_each_nonzero(|j, w| coefs[self.find_local_index(j) as usize] = w);
        coefs
    }
}

/// The rows to score.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub indices: &'a [u32],
    /// If set, the rows must be consecutive, and each panel is validated as it is scored, so
    /// that it is read from memory once. One that is invalid or unsorted gives an error.
    pub needs_validation: bool,
}

impl Matrix<'_> {
    /// The scores of `rows` under `models`, in row-major order. `index` caches that of `models`.
    pub(crate) fn predict(
        &self,
        rows: Rows,
        models: &[Coefficients],
        index: &OnceLock<ModelIndex>,
    ) -> Result<Vec<f64>> {
        let width = self.n_columns;
        let row_count = rows.indices.len();
        let entry_count = self.estimate_entry_count(row_count);
        let mut direct_work = 0;
        for model in models {
            let (expected, work) = match (*model, self.is_dense()) {
                (Coefficients::Dense(_), true) => (width, entry_count / 4),
                (Coefficients::Dense(_), false) => (width, entry_count),
                (Coefficients::Sparse(j, _), true) => (j.len(), row_count * j.len()),
                (Coefficients::Sparse(j, _), false) => (j.len(), LOOKUP_COST * entry_count),
            };
            let actual = model.count_stored();
            ensure!(actual == expected, "the model has {actual} coefficients, expected {expected}");
            direct_work += work;
        }
        let stored_count: usize = models.iter().map(|model| model.count_stored()).sum();
        let score_count = row_count.saturating_mul(models.len());
        let transpose_bytes =
            if self.is_dense_by_columns() { 0 } else { self.estimate_transpose_bytes(Order::Rows) };
        let _reserved = reserve_memory(size_of_vectors(models.len(), row_count) + transpose_bytes)?;
        let mut scores = vec![0.0; score_count];

        let is_small = direct_work <= LOOKUP_COST * stored_count && index.get().is_none();
        let has_few_models = models.len() <= MAX_DIRECT_MODELS;
        let max_dense_width = if self.is_dense() { 10 * stored_count } else { entry_count };
        if is_small || (has_few_models && stored_count == models.len() * width) {
            self.score_directly(rows, models, &mut scores)?;
        } else if let ([model], true) = (models, width <= max_dense_width) {
            let _reserved = reserve_memory(size_of_vectors(1, width))?;
            self.score_directly(rows, &[Coefficients::Dense(&model.to_dense(width))], &mut scores)?;
        } else {
            let read_count = entry_count + stored_count;
            let build_index = || {
                let map_len = width.min(MAX_COLUMNS_PER_ENTRY * read_count);
                let is_sparse = |model: &&Coefficients| matches!(model, Coefficients::Sparse(..));
                let sparse_count: usize =
                    models.iter().filter(is_sparse).map(|model| model.count_stored()).sum();
                reserve_memory(size_of_entries(map_len + 2 * sparse_count) + stored_count)
                    .map(|_reserved| ModelIndex::new(models, width, read_count))
            };
            if index.get().is_none() {
                drop(index.set(build_index()?));
            }
            self.score_with_tables(rows, models, index.wait(), &mut scores)?;
        }
        Ok(scores)
    }

    fn score_directly(
        &self,
        rows: Rows,
        models: &[Coefficients],
        scores: &mut [f64],
    ) -> Result<()> {
        self.for_each_panel(rows, None, models.len(), scores, &mut |matrix, rows, scores| {
            with_simd!(simd => with_typed_matrix!(matrix, x => simd.run(#[inline(always)] || {
                let x = x.get_rows();
                for (&row, scores) in rows.iter().zip(scores.chunks_exact_mut(models.len())) {
                    for (score, &model) in scores.iter_mut().zip(models) {
                        *score = match (x.get_line(row), model) {
                            ((None, _), Coefficients::Dense(values)) => x.dot(simd, row, values),
                            (entries, _) => compute_row_score(entries, model),
                        };
                    }
                }
            })));
        })
    }

    fn score_with_tables(
        &self,
        rows: Rows,
        models: &[Coefficients],
        index: &ModelIndex,
        scores: &mut [f64],
    ) -> Result<()> {
        let model_count = models.len();
        if index.columns.is_empty() {
            return self.for_each_panel(rows, None, model_count, scores, &mut |_, _, _| ());
        }
        if let Some(table) = &index.sparse_table {
            let table = table.as_view::<f64>();
            return self.for_each_panel(
                rows,
                Some(index),
                model_count,
                scores,
                &mut |panel, rows, scores| {
                    let x = panel.original.as_view::<f64>();
                    for (&row, scores) in rows.iter().zip(scores.chunks_exact_mut(model_count)) {
                        let (columns, values) = x.get_line(row);
                        for (k, x) in values.iter().enumerate() {
                            let j = columns.map_or(k as u32, |columns| columns[k]);
                            table.for_each_entry_mut(j, scores, |score, w| *score += x * w);
                        }
                    }
                },
            );
        }
        // Selecting the columns costs a copy of each panel.
        let selection = Some(index).filter(|index| 4 * index.columns.len() < 3 * self.n_columns);
        let width = selection.map_or(self.n_columns, |index| index.columns.len());
        let group_size = (MAX_BUFFER_LEN / width / 8 * 8).max(4);
        let _reserved =
            reserve_memory(size_of_vectors(2 * group_size.min(model_count + 7), width))?;
        for (first, group) in (0..).step_by(group_size).zip(models.chunks(group_size)) {
            let build_table = |matrix: &Matrix| {
                let coefs = Vec::from_iter(group.iter().map(|&model| match (selection, model) {
                    (Some(index), _) => Cow::Owned(index.select_coefs(model)),
                    (None, Coefficients::Dense(values)) => Cow::Borrowed(values),
                    (None, _) => Cow::Owned(model.to_dense(width)),
                }));
                let coefs = Vec::from_iter(coefs.iter().map(|coefs| &coefs[..]));
                FeatureTable::new(matrix, &coefs, Arithmetic::Exact)
            };
            let mut table = None;
            self.for_each_panel(
                rows,
                selection,
                model_count,
                scores,
                &mut |matrix, rows, scores| {
                    let table = table.get_or_insert_with(|| build_table(matrix));
                    Panel::new(matrix, rows, table).for_each_score_run(table, |k, start, run| {
                        let output = &mut scores[k * model_count + first..][start..group.len()];
                        output.iter_mut().zip(run).for_each(|(output, &score)| *output = score);
                    });
                },
            )?;
        }
        Ok(())
    }

    fn is_dense_by_columns(&self) -> bool {
        self.order == Order::Columns && self.is_dense()
    }

    /// Calls `visit(matrix, rows, scores)` for each panel of `rows`. `matrix` is `self` if that can
    /// be read in place, and otherwise an `f64` copy of the panel on the columns of `selection`.
    fn for_each_panel(
        &self,
        Rows { indices: rows, needs_validation }: Rows,
        selection: Option<&ModelIndex>,
        model_count: usize,
        scores: &mut [f64],
        visit: &mut PanelVisitor,
    ) -> Result<()> {
        let max_len =
            if needs_validation && model_count == 1 { VALIDATED_LEN } else { MAX_BUFFER_LEN };
        let max_size = max_len / self.estimate_entry_count(1).max(1);
        let size = self.choose_panel_size(model_count).min(max_size).max(1);
        let panels = rows.chunks(size).zip(scores.chunks_mut(size * model_count.max(1)));
        let columns = match selection {
            Some(index) => Some(Cow::Borrowed(&index.columns[..])),
            None => self.is_dense_by_columns().then(|| Cow::Owned(list_indices(self.n_columns))),
        };
        let local_rows = list_indices(size.min(rows.len()));
        let mut copy = PanelCopy::default();
        for (rows, scores) in panels {
            let range = rows[0] as usize..rows[0] as usize + rows.len();
            ensure!(
                !needs_validation || self.original.has_canonical_indices(range.clone()),
                "rows {range:?} of X have invalid or unsorted indices"
            );
            let local_rows = &local_rows[..rows.len()];
            match (selection, &columns) {
                (Some(index), _) if !self.is_dense() => {
                    visit(&copy.load_sparse(self, rows, index), local_rows, scores)
                }
                (_, Some(columns)) => {
                    visit(&copy.load_dense(self, rows, columns), local_rows, scores)
                }
                (_, None) => visit(self, rows, scores),
            }
            // Afterwards, so that the product hides the time that the values take to load.
            ensure!(
                !needs_validation || self.original.has_values_in_range(range.clone()),
                "rows {range:?} of X have values that are out of range"
            );
        }
        Ok(())
    }
}

type PanelVisitor<'a> = dyn FnMut(&Matrix, &[u32], &mut [f64]) + 'a;

/// The buffers for a row-major copy of some rows and columns.
#[derive(Default)]
struct PanelCopy {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl PanelCopy {
    fn load_dense(&mut self, source: &Matrix, rows: &[u32], columns: &[u32]) -> Matrix<'_> {
        let (row_stride, column_stride) = match source.order {
            Order::Rows => (source.n_columns, 1),
            Order::Columns => (1, source.n_rows),
        };
        let width = columns.len();
        self.values.resize(rows.len() * width, 0.0);
        // In column-major order, the cache lines of a tile serve the next rows too.
        let tile_width = if source.order == Order::Rows { width } else { 8 };
        with_values!(&source.original.values, x => {
            let x = &x[..];
            for (first, tile) in (0..).step_by(tile_width).zip(columns.chunks(tile_width)) {
                for (&row, output) in rows.iter().zip(self.values.chunks_exact_mut(width)) {
                    for (output, &j) in output[first..].iter_mut().zip(tile) {
                        *output = x[row as usize * row_stride + j as usize * column_stride].to_f64();
                    }
                }
            }
        });
        Matrix::from_validated((rows.len(), width), None, self.values[..].into())
    }

    fn load_sparse(&mut self, source: &Matrix, rows: &[u32], index: &ModelIndex) -> Matrix<'_> {
        let capacity = source.get_lines(Order::Rows).count_entries_in(rows).max(self.values.len());
        self.indices.resize(capacity, 0);
        self.values.resize(capacity, 0.0);
        self.offsets.clear();
        self.offsets.push(0);
        let (indices, values) = (&mut self.indices[..], &mut self.values[..]);
        let mut len = 0;
        with_typed_matrix!(source, x => for &row in rows {
            let (columns, entries) = x.get_rows().get_line(row);
            for (k, x) in entries.iter().enumerate() {
                let local_index = index.find_local_index(columns.map_or(k as u32, |j| j[k]));
                // An unconditional store avoids an unpredictable branch.
                indices[len] = local_index;
                values[len] = x.to_f64();
                len += usize::from(local_index != ABSENT);
            }
            self.offsets.push(len);
        });
        // With an extra empty column no panel is dense, so all of them take the same kernel.
        let shape = (rows.len(), index.columns.len() + 1);
        Matrix::from_validated(shape, Some((&self.offsets, &indices[..len])), values[..len].into())
    }
}

/// The score of one row. The caller handles a dense row with a dense model, using SIMD.
#[inline(always)]
fn compute_row_score((indices, x): (Option<&[u32]>, &[impl Real]), model: Coefficients) -> f64 {
    let entries = indices.unwrap_or_default().iter().zip(x);
    match (indices, model) {
        (_, Coefficients::Dense(w)) => entries.map(|(&j, x)| x.to_f64() * w[j as usize]).sum(),
        (None, Coefficients::Sparse(columns, values)) => {
            let term = |(&j, w): (&u32, &f64)| x.get(j as usize).map_or(0.0, |x| x.to_f64() * w);
            columns.iter().zip(values).map(term).sum()
        }
        (Some(_), Coefficients::Sparse(columns, values)) => {
            let get_coef = |j| columns.binary_search(j).map_or(0.0, |k| values[k]);
            entries.map(|(j, x)| x.to_f64() * get_coef(j)).sum()
        }
    }
}
