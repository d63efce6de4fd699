//! The storage of a block of pairs: one compact copy of the samples, which is multiplied by the
//! coefficients of two classes.

use crate::linalg::simd::{Portable, Simd};
use crate::matrix::access::{MatrixAccess, with_typed_matrix};
use crate::matrix::kernels::{BlockRows, BlockStorage, Shrinkage};
use crate::matrix::lines::LinesView;
use crate::matrix::pairs::Pairs;
use crate::matrix::storage::Matrix;
use crate::matrix::subset::{CopySource, SubmatrixCopy};
use crate::matrix::values::Real;

pub struct PairStorage {
    storage: BlockStorage<f64>,
    /// One for each dense column of a class.
    pub centers: Vec<f64>,
    /// One for each pair.
    locations: Vec<PairLocation>,
    pub entries_per_row: f64,
}

/// The storage row of a pair, and the first columns of its true class and its other class.
#[derive(Clone, Copy)]
struct PairLocation {
    row: u32,
    true_start: u32,
    other_start: u32,
}

impl PairStorage {
    /// `column_map` must select the same columns in every class, in class-major order.
    pub fn from_matrix(
        matrix: &Matrix,
        pairs: &Pairs,
        selected_pairs: &[u32],
        column_map: &[u32],
        n_columns: usize,
        centers: Vec<f64>,
    ) -> Self {
        let width = n_columns / pairs.n_classes;
        let mut rows = Vec::new();
        let locate_pair = |&pair: &u32| {
            let parts = pairs.split_pair(pair);
            if rows.last() != Some(&parts.row) {
                rows.push(parts.row);
            }
            PairLocation {
                row: rows.len() as u32 - 1,
                true_start: parts.true_class * width as u32,
                other_start: parts.other_class * width as u32,
            }
        };
        let locations = selected_pairs.iter().map(locate_pair).collect();
        let n_dense = centers.len();
        let column_map = &column_map[..pairs.width.min(column_map.len())];
        let work = matrix.estimate_work(rows.len());
        let storage: BlockStorage<f64> = with_typed_matrix!(matrix, x => {
            let source = WithConstant(x.get_rows());
            let has_explicit_zeros = matrix.has_explicit_zeros;
            SubmatrixCopy { source, has_explicit_zeros, rows: &rows, column_map, n_dense, n_columns: width, work }.copy()
        });
        let entries_per_class =
            n_dense as f64 + storage.count_sparse_entries() as f64 / rows.len().max(1) as f64;
        Self { storage, centers, locations, entries_per_row: 2.0 * entries_per_class }
    }

    /// The non-zeros of `column`, as `(pair, value)` by increasing pair.
    pub fn iter_column(&self, column: usize) -> impl Iterator<Item = (usize, f64)> {
        let x = self.storage.get_rows(Portable, &self.centers);
        let width = self.storage.width();
        let class_start = (column - column % width) as u32;
        let feature = column % width;
        let entry = move |(pair, &PairLocation { row, true_start, other_start }): (
            usize,
            &PairLocation,
        )| {
            let sign = f64::from(true_start == class_start) - f64::from(other_start == class_start);
            let value = (sign != 0.0).then(|| sign * x.get_entry(row as usize, feature))?;
            (value != 0.0).then_some((pair, value))
        };
        self.locations.iter().enumerate().filter_map(entry)
    }

    /// The number of columns per class.
    pub fn width(&self) -> usize {
        self.storage.width()
    }

    pub fn get_rows<S: Simd>(&self, simd: S) -> PairRows<'_, S> {
        PairRows { x: self.storage.get_rows(simd, &self.centers), locations: &self.locations }
    }
}

/// The operations of [`BlockRows`] for pairs, all of whose columns are treated as sparse.
#[derive(Clone, Copy)]
pub struct PairRows<'a, S> {
    x: BlockRows<'a, f64, S>,
    locations: &'a [PairLocation],
}

impl<'a, S: Simd> PairRows<'a, S> {
    /// The fields of a pair's [`PairLocation`], as indices.
    #[inline(always)]
    fn get_location(self, pair: usize) -> [usize; 3] {
        let PairLocation { row, true_start, other_start } = self.locations[pair];
        [row as usize, true_start as usize, other_start as usize]
    }

    #[inline(always)]
    pub fn dot(self, pair: usize, coefs: &[f64]) -> f64 {
        let [row, true_start, other_start] = self.get_location(pair);
        self.x.dot(row, &coefs[true_start..]) - self.x.dot(row, &coefs[other_start..])
    }

    #[inline(always)]
    pub fn dot_thresholded(self, pair: usize, correlations: &[f64], shrinkage: &Shrinkage) -> f64 {
        let [row, true_start, other_start] = self.get_location(pair);
        self.x.dot_thresholded(row, correlations, shrinkage, true_start)
            - self.x.dot_thresholded(row, correlations, shrinkage, other_start)
    }

    #[inline(always)]
    pub fn compute_squared_norm(self, pair: usize, scales: &[f64]) -> f64 {
        let [row, true_start, other_start] = self.get_location(pair);
        self.x.compute_squared_norm(row, &scales[true_start..])
            + self.x.compute_squared_norm(row, &scales[other_start..])
    }

    #[inline(always)]
    pub fn add_row<const POWER: u8>(self, pair: usize, factor: f64, target: &mut [f64]) {
        let [row, true_start, other_start] = self.get_location(pair);
        self.x.add_row::<POWER>(row, factor, &mut target[true_start..]);
        self.x.add_row::<POWER>(
            row,
            if POWER == 1 { -factor } else { factor },
            &mut target[other_start..],
        );
    }

    /// The columns and values of a pair, by increasing column.
    #[inline(always)]
    pub fn iter_sparse_entries(
        self,
        pair: usize,
    ) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a, S> {
        let [row, true_start, other_start] = self.get_location(pair);
        let stored =
            (0..self.x.get_dense_row(row).len()).map(move |j| (j, self.x.get_dense_entry(row, j)));
        let stored = stored.chain(self.x.iter_sparse_entries(row));
        let get_class_entries = |class_start: usize| {
            let sign = if class_start == true_start { 1.0 } else { -1.0 };
            stored.clone().map(move |(j, x)| (class_start + j, sign * x))
        };
        get_class_entries(true_start.min(other_start))
            .chain(get_class_entries(true_start.max(other_start)))
    }

    #[inline(always)]
    pub fn prefetch_ahead(self, count: usize, k: usize, pair: impl Fn(usize) -> u32) {
        self.x.prefetch_ahead(count, k, |k| self.locations[pair(k) as usize].row);
    }
}

/// Stored rows, followed by a constant 1 if `column_map` has an entry for it.
#[derive(Clone, Copy)]
struct WithConstant<'a, T>(LinesView<'a, T>);

impl<T: Real> CopySource for WithConstant<'_, T> {
    #[inline(always)]
    fn for_each_mapped(self, row: u32, column_map: &[u32], mut visit: impl FnMut(u32, f64)) {
        let (features, constant) = column_map.split_at(self.0.length);
        self.0.for_each_mapped(row, features, &mut visit);
        constant.iter().for_each(|&local_index| visit(local_index, 1.0));
    }
}
