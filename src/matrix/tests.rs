//! Compares every storage format, instruction set and Gram matrix with naive sums over a dense
//! matrix.

use super::access::MatrixAccess;
use super::kernels::{BlockRows, BlockStorage, BlockValue};
use super::*;
use crate::linalg::simd::{Portable, Simd, with_simd};
use crate::linalg::vector::{dot, gather, list_indices};

const SHAPE: (usize, usize) = (37, 29);
const N_DENSE: usize = 14;

fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    actual
        .iter()
        .zip(expected)
        .for_each(|(a, b)| assert!((a - b).abs() < 1e-11, "got {a}, expected {b}"));
}

/// Calls `check(matrix, dense_rows)` for each storage format and value type.
fn for_each_matrix(mut check: impl FnMut(&Matrix, &[Vec<f64>])) {
    let mut rng = fastrand::Rng::with_seed(0);
    let (n, p) = SHAPE;
    for entry in [|_: f64| 1.0, |u: f64| (8.0 * u).ceil(), |u: f64| u] {
        let mut draw_entry = |_| if rng.bool() { entry(rng.f64()) } else { 0.0 };
        let rows: Vec<Vec<f64>> = (0..n).map(|_| (0..p).map(&mut draw_entry).collect()).collect();
        let by_rows = rows.concat();
        let by_columns: Vec<f64> = (0..n * p).map(|e| rows[e % n][e / n]).collect();
        let mut triplets = sprs::TriMatI::new(SHAPE);
        for e in (0..n * p).filter(|&e| by_rows[e] != 0.0) {
            triplets.add_triplet(e / p, e % p, by_rows[e]);
        }
        let csr = triplets.to_csr();
        let csc = triplets.to_csc();
        check(&Matrix::dense(SHAPE, &by_rows[..]).unwrap(), &rows);
        check(&Matrix::dense_by_columns(SHAPE, &by_columns[..]).unwrap(), &rows);
        check(&Matrix::from_sprs::<f64>(&csr).unwrap(), &rows);
        check(&Matrix::from_sprs::<f64>(&csc).unwrap(), &rows);
    }
}

/// Calls `check(block_with_source, centered_rows)` for each matrix.
fn for_each_block(check: impl Fn(&BlockColumns, &[Vec<f64>])) {
    let (n, p) = SHAPE;
    for_each_matrix(|matrix, rows| {
        let centers = make_test_vector(N_DENSE);
        let centered = |row: &Vec<f64>| {
            row.iter().enumerate().map(|(j, x)| x - centers.get(j).unwrap_or(&0.0)).collect()
        };
        let rows: Vec<Vec<f64>> = rows.iter().map(centered).collect();
        let block = &Block::from_matrix(matrix, &list_indices(n), &list_indices(p), p, centers);
        check(
            &BlockColumns { block, matrix, rows: list_indices(n), features: &list_indices(p) },
            &rows,
        );
    });
}

fn make_test_vector(len: usize) -> Vec<f64> {
    (0..len).map(|k| (k as f64).sin()).collect()
}

/// Compares row access, column access and products of `matrix` with the dense `rows`.
fn check_access(matrix: &Matrix, rows: &[Vec<f64>]) {
    let (n, p) = matrix.shape();
    let w = make_test_vector(p);
    let u = make_test_vector(n);
    for selected_rows in [list_indices(n), vec![3, 20, 5]] {
        let row = |&i: &u32| &rows[i as usize];
        assert_close(
            &matrix.compute_scores(&selected_rows, &w),
            &selected_rows.iter().map(|i| dot(row(i), &w)).collect::<Vec<_>>(),
        );
        let mut total = vec![0.0; p];
        matrix.add_rows(&selected_rows, &u, &mut total);
        let sum_column = |j: usize| selected_rows.iter().zip(&u).map(|(i, u)| u * row(i)[j]).sum();
        assert_close(&total, &(0..p).map(sum_column).collect::<Vec<_>>());
    }
    for j in 0..p {
        let mut column = vec![0.0; n];
        pair_access::with_matrix_access!(matrix, x => x.for_each_in_column(j as u32, &list_indices(n), |&i, x| column[i as usize] = x));
        assert_close(&column, &rows.iter().map(|row| row[j]).collect::<Vec<_>>());
    }
}

#[test]
fn all_formats_agree_and_transpose_once() {
    for_each_matrix(|matrix, rows| {
        assert!(matrix.transposed.get().is_none());
        check_access(&matrix.borrow_with_pairs(None), rows);
        let (_, entries_read) = crate::trace::count_reads(|| {
            [Order::Rows, Order::Columns].map(|o| matrix.get_lines(o))
        });
        assert_eq!(entries_read, 0);
    });
}

#[test]
fn large_column_major_matrix_is_scored_without_transpose() {
    let n = 300;
    let p = 101;
    let values = make_test_vector(n * p);
    let w = make_test_vector(p);
    let matrix = Matrix::dense_by_columns((n, p), &values[..]).unwrap();
    let score = |i: usize| (0..p).map(|j| values[j * n + i] * w[j]).sum();
    assert_close(
        &matrix.compute_scores(&list_indices(n), &w),
        &(0..n).map(score).collect::<Vec<_>>(),
    );
    assert!(matrix.transposed.get().is_none());
}

#[test]
fn block_of_few_columns_is_equal_from_either_order() {
    let (n, p) = SHAPE;
    let columns = [20, 3, 11];
    for_each_matrix(|matrix, rows| {
        let expected: Vec<f64> =
            rows.iter().map(|x| x[20] - 0.5 + 2.0 * x[3] + 3.0 * x[11]).collect();
        for _ in 0..2 {
            let block = Block::from_matrix(
                matrix,
                &list_indices(n),
                &build_column_map(&columns, p),
                3,
                vec![0.5],
            );
            assert_close(&block.compute_scores(&list_indices(n), &[1.0, 2.0, 3.0]), &expected);
            assert!(
                matrix.try_slice_columns(&[3, 11, 20], matrix.estimate_entry_count(n)).is_some()
            );
        }
    });
}

#[test]
fn pairs_are_differences_of_classes() {
    let (n, p) = SHAPE;
    let pairs =
        Pairs { classes: (0..n as u32).map(|i| i % 3).collect(), n_classes: 3, width: p + 1 };
    for_each_matrix(|matrix, rows| {
        let pair = |(i, other): (usize, usize)| {
            let sign = |class: usize| f64::from(class == i % 3) - f64::from(class == other);
            (0..3)
                .flat_map(|k| {
                    rows[i].iter().chain(&[1.0]).map(move |x| sign(k) * x).collect::<Vec<_>>()
                })
                .collect()
        };
        let others = (0..3 * n).map(|e| (e / 3, e % 3)).filter(|&(i, other)| other != i % 3);
        check_access(
            &matrix.borrow_with_pairs(Some(pairs.clone())),
            &others.map(pair).collect::<Vec<_>>(),
        );
    });
}

#[test]
fn block_products_match_naive_sums() {
    let (n, p) = SHAPE;
    for_each_block(|source @ BlockColumns { block, .. }, rows| {
        let w = make_test_vector(p);
        let u = make_test_vector(n);
        assert_close(
            &block.compute_scores(&list_indices(n), &w),
            &rows.iter().map(|x| dot(x, &w)).collect::<Vec<_>>(),
        );
        let mut total = vec![0.0; p];
        block.add_rows(&list_indices(n), &u, &mut total);
        assert_close(
            &total,
            &(0..p).map(|j| (0..n).map(|i| u[i] * rows[i][j]).sum()).collect::<Vec<_>>(),
        );
        let submatrix = block.select_submatrix(&[3, 20], &[1, 13, 14, 28]).unwrap();
        let expected =
            [3, 20].map(|i: usize| dot(&[1, 13, 14, 28].map(|j: usize| rows[i][j]), &w[..4]));
        assert_close(&submatrix.compute_scores(&[0, 1], &w[..4]), &expected);
        let columns = source.transpose_submatrix(&[1, 13, 14, 28], &[3, 20], &[2.0, -1.0]);
        let actual: Vec<f64> =
            columns.iter().flat_map(|a| a.compute_scores(&[0, 1], &[1.0, 1.0])).collect();
        assert_close(&actual, &[1, 13, 14, 28].map(|j: usize| 2.0 * rows[3][j] - rows[20][j]));
    });
}

#[test]
fn portable_and_native_kernels_are_bitwise_equal() {
    fn run_kernels(x: BlockRows<impl BlockValue, impl Simd>) -> Vec<f64> {
        let v = make_test_vector(SHAPE.1);
        let mut results = vec![0.0; SHAPE.1];
        for row in 0..SHAPE.0 {
            let score =
                x.dot_thresholded(row, &v, &Shrinkage::Uniform { threshold: 0.3, gain: 2.0 }, 0);
            x.add_row::<1>(row, score + x.dot(row, &v), &mut results);
        }
        results
    }
    fn assert_same_bits(block: &Block, storage: &BlockStorage<impl BlockValue>) {
        let expected = run_kernels(storage.get_rows(Portable, block.centers()));
        assert_eq!(
            with_simd!(simd => run_kernels(storage.get_rows(simd, block.centers()))),
            expected
        );
    }
    for_each_block(|BlockColumns { block, .. }, _| match &block.storage {
        AnyStorage::Ones(storage) => assert_same_bits(block, storage),
        AnyStorage::F32(storage) => assert_same_bits(block, storage),
        AnyStorage::F64(storage) => assert_same_bits(block, storage),
        AnyStorage::Pairs(_) => unreachable!("these matrices have no pairs"),
    });
}

#[test]
fn gram_updates_match_naive_sums() {
    let (n, p) = SHAPE;
    for_each_block(|source @ BlockColumns { block, .. }, rows| {
        let mut row_gram = RowGram::new(block);
        let mut column_gram = ColumnGram::new(block);
        // A first update, a small change, and a change for which recomputing is cheaper.
        for is_active in [|k: usize| k > 8, |k: usize| k > 9 || k == 2, |k: usize| k < 4] {
            let factors = |len: usize| -> Vec<f64> {
                (0..len).map(|k| f64::from(is_active(k)) * (1.0 + k as f64) / 8.0).collect()
            };
            let c = factors(n);
            let d = factors(p);
            row_gram.update_factors(block, c.clone());
            column_gram.update_factors(source, d.clone());
            let sum_over_rows =
                |e: usize| (0..n).map(|i| c[i] * rows[i][e / p] * rows[i][e % p]).sum();
            let sum_over_columns =
                |e: usize| (0..p).map(|j| d[j] * rows[e / n][j] * rows[e % n][j]).sum();
            assert_close(
                &row_gram.extract_submatrix(&list_indices(p)),
                &(0..p * p).map(sum_over_rows).collect::<Vec<_>>(),
            );
            assert_close(
                &column_gram.extract_submatrix(&list_indices(n)),
                &(0..n * n).map(sum_over_columns).collect::<Vec<_>>(),
            );
        }
    });
}

#[test]
fn outer_products_fill_only_the_lower_triangle() {
    let (_, p) = SHAPE;
    for_each_matrix(|_, rows| {
        let compute_entry = |e: usize| {
            let total: f64 = rows.iter().map(|x| x[e / p] * x[e % p]).sum();
            1.0 + if e % p <= e / p { total } else { 0.0 }
        };
        for is_sparse in [false, true] {
            let mut triangle = vec![1.0; p * p];
            gram::add_outer_products(&mut triangle, p, &rows.concat(), is_sparse);
            assert_close(&triangle, &(0..p * p).map(compute_entry).collect::<Vec<_>>());
        }
    });
}

#[test]
fn column_subset_has_the_selected_columns() {
    let (n, p) = SHAPE;
    let columns = [3, 11, 20];
    for_each_matrix(|matrix, rows| {
        let expected: Vec<Vec<f64>> = rows.iter().map(|row| gather(row, &columns)).collect();
        check_access(
            &matrix.select_columns(&build_column_map(&columns, p), columns.len()),
            &expected,
        );
        assert_eq!(matrix.select_columns(&build_column_map(&[], p), 0).shape(), (n, 0));
    });
}
