//! The sums of a pass over rows that are in memory: the full matrix, or a worker's part of it.
//!
//! This file computes the matrix products, and [`panel_sums`](super::panel_sums) the duals and the
//! other sums.
//! Invariant: scores exist for one panel of rows at a time. A subset's weights sum to 1 over all
//! the shards, so the sums of the shards add up to those of the problem.

use std::ops::Range;

use super::hessian::HessianRequest;
use super::labels::Labels;
use super::panel_sums::PreparedQuery;
use super::query::{Duals, Query, Sums};
use super::single_precision::SinglePrecisionPass;
use crate::error::Result;
use crate::linalg::parallel;
use crate::linalg::vector::update;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::{Arithmetic, FeatureTable, Matrix, Panel, build_column_map};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::monitor::Monitor;

/// The products for this many models cost about as much as reading the matrix once.
const MODELS_PER_SPARSE_READ: usize = 4;
const MODELS_PER_DENSE_READ: usize = 16;
/// The work to allocate and merge one entry of a parallel task's sums.
const WORK_PER_SUM_ENTRY: usize = 4;

/// Vertically stacked blocks of rows.
#[derive(Clone, Copy)]
pub struct Shard<'a> {
    pub blocks: &'a [Matrix<'a>],
    pub labels: &'a dyn Labels,
    pub loss: Loss,
    /// Whether a subproblem with several scores has the joint form of `loss`.
    pub has_joint_loss: bool,
    /// Ends a pass early. A worker has none, since its client cancels whole tasks.
    pub monitor: Option<&'a Monitor>,
}

impl Shard<'_> {
    fn width(&self) -> usize {
        self.blocks[0].shape().1
    }

    fn check_cancelled(&self) -> Result<()> {
        self.monitor.map_or(Ok(()), Monitor::check_cancelled)
    }

    fn prepare_query<'a>(&'a self, query: &'a Query) -> PreparedQuery<'a> {
        let build_map = |features: Option<&Vec<u32>>| match features {
            Some(features) if !features.is_empty() => build_column_map(features, self.width()),
            _ => Vec::new(),
        };
        let unpenalized = match &query.duals {
            Duals::Projected(projection) => Some(&projection.features),
            _ => query.projection_request.as_ref().map(|request| &request.features),
        };
        // A subproblem with one score is one-vs-rest, whatever the coupling.
        let is_joint = self.has_joint_loss && query.subproblem.n_scores > 1;
        let joint_loss = self.loss.as_joint_loss().filter(|_| is_joint);
        PreparedQuery {
            query,
            loss: joint_loss.unwrap_or(&self.loss),
            newton_column_map: build_map(
                query.hessian_request.as_ref().map(|request| &request.features),
            ),
            unpenalized_column_map: build_map(unpenalized),
        }
    }

    pub fn evaluate(&self, queries: &[Query], arithmetic: Arithmetic) -> Result<Vec<Sums>> {
        let prepared_queries: Vec<PreparedQuery> =
            queries.iter().map(|query| self.prepare_query(query)).collect();
        let models: Vec<&[f64]> =
            queries.iter().flat_map(|q| q.coefs.chunks(self.width())).collect();
        let hessian_entries: usize = queries.iter().map(count_hessian_entries).sum();
        let size = (models.len() + 8) * self.width() + hessian_entries;
        let _reserved = reserve_memory(
            size_of_vectors(5, size) + 3 * self.blocks[0].estimate_pass_bytes(models.len()),
        )?;
        if arithmetic == Arithmetic::Fast
            && let Some(pass) =
                SinglePrecisionPass::new(self.blocks, self.labels, &prepared_queries, &models)
        {
            let read_count = 1 + models.len() / MODELS_PER_DENSE_READ;
            let sums = parallel::reduce(
                pass.rows.len(),
                read_count * self.blocks[0].record_pass(pass.rows.len()),
                WORK_PER_SUM_ENTRY * size,
                &|range| pass.sum_rows(range, self.monitor),
                |total, part| add_sums(total, part),
            );
            return self.check_cancelled().map(|()| sums);
        }
        let mut total: Option<Vec<Sums>> = None;
        let mut first_row = 0;
        // The cost of a table, and of a task's sums, is proportional to the number of columns, so
        // blocks share them.
        let get_storage_kind = |block: &Matrix| (block.is_dense(), block.supports_f32_products());
        for blocks in self.blocks.chunk_by(|a, b| get_storage_kind(a) == get_storage_kind(b)) {
            let row_count: usize = blocks.iter().map(|block| block.shape().0).sum();
            if row_count == 0 {
                continue;
            }
            let table = FeatureTable::new(&blocks[0], &models, arithmetic);
            let models_per_read =
                if blocks[0].is_dense() { MODELS_PER_DENSE_READ } else { MODELS_PER_SPARSE_READ };
            let read_count = 1 + models.len() / models_per_read;
            let pass_work: usize =
                blocks.iter().map(|block| block.record_pass(block.shape().0)).sum();
            let work = read_count * pass_work + row_count * hessian_entries / 16;
            let sum_range = |row_range| {
                self.sum_row_range(blocks, first_row, row_range, &prepared_queries, &table)
            };
            let sums = parallel::reduce(
                row_count,
                work,
                WORK_PER_SUM_ENTRY * size,
                &sum_range,
                |total, part| add_sums(total, part),
            );
            self.check_cancelled()?;
            match &mut total {
                Some(total) => add_sums(total, sums),
                None => total = Some(sums),
            }
            first_row += row_count;
        }
        Ok(total.unwrap_or_else(|| {
            prepared_queries.iter().map(|prepared| prepared.build_zero_sums(self.width())).collect()
        }))
    }

    /// The sums over `row_range` of `blocks`, which begin at row `first_row` of the shard.
    fn sum_row_range(
        &self,
        blocks: &[Matrix],
        first_row: usize,
        row_range: Range<usize>,
        prepared_queries: &[PreparedQuery],
        table: &FeatureTable,
    ) -> Vec<Sums> {
        let mut query_sums: Vec<Sums> = prepared_queries
            .iter()
            .map(|prepared| prepared.build_zero_sums(self.width()))
            .collect();
        let model_count =
            prepared_queries.iter().map(|prepared| prepared.query.subproblem.n_scores).sum();
        let needs_correlations =
            prepared_queries.iter().any(|prepared| prepared.query.needs_correlations);
        let mut correlations = needs_correlations.then(|| table.zeros_like());
        let mut scores = Vec::new();
        let mut factors = Vec::new();
        for PanelRows { block, rows, row_offset } in
            split_into_panels(blocks, row_range, model_count)
        {
            if self.check_cancelled().is_err() {
                break;
            }
            let panel = Panel::new(block, &rows, table);
            scores.resize(rows.len() * model_count, 0.0);
            factors.resize(scores.len(), 0.0);
            panel.compute_scores(table, &mut scores);
            let mut start = 0;
            for (prepared, sums) in prepared_queries.iter().zip(&mut query_sums) {
                let score_range = start..start + rows.len() * prepared.query.subproblem.n_scores;
                start = score_range.end;
                let duals = &mut factors[score_range.clone()];
                let first_row = first_row + row_offset;
                let weights = prepared.evaluate_panel(
                    self.labels,
                    &panel,
                    first_row,
                    &mut scores[score_range],
                    duals,
                    sums,
                );
                duals.chunks_mut(rows.len()).for_each(|u| update(u, [&weights], |u, [s]| s * u));
            }
            correlations.iter_mut().for_each(|correlations| panel.add_rows(&factors, correlations));
        }
        if let Some(correlations) = correlations {
            // A query that requests no correlations gets empty slices, which keeps the others
            // aligned.
            let mut by_model: Vec<&mut [f64]> = Vec::new();
            for (prepared, sums) in prepared_queries.iter().zip(&mut query_sums) {
                let count = by_model.len() + prepared.query.subproblem.n_scores;
                by_model.extend(sums.correlations.chunks_mut(self.width()));
                by_model.resize_with(count, Default::default);
            }
            correlations.add_to(&mut by_model);
        }
        query_sums
    }

    /// See [`Data::compute_duals`](super::Data::compute_duals).
    pub fn compute_duals(&self, query: &Query) -> Vec<Vec<f64>> {
        let prepared = self.prepare_query(query);
        let models: Vec<&[f64]> = query.coefs.chunks(self.width()).collect();
        let is_signed = self.loss.is_regression();
        let mut by_score = vec![Vec::new(); models.len()];
        let mut sums = prepared.build_zero_sums(0);
        for block in self.blocks {
            let table = FeatureTable::new(block, &models, Arithmetic::Exact);
            let rows: Vec<u32> = (0..block.shape().0 as u32).collect();
            for rows in rows.chunks(block.choose_panel_size(models.len())) {
                let panel = Panel::new(block, rows, &table);
                let mut scores = vec![0.0; rows.len() * models.len()];
                let mut duals = scores.clone();
                panel.compute_scores(&table, &mut scores);
                let first_row = by_score[0].len();
                let weights = prepared.evaluate_panel(
                    self.labels,
                    &panel,
                    first_row,
                    &mut scores,
                    &mut duals,
                    &mut sums,
                );
                for (reported, duals) in by_score.iter_mut().zip(duals.chunks(rows.len())) {
                    let to_reported_dual = |(&u, &s): (&f64, &f64)| match s > 0.0 {
                        true if is_signed => u,
                        true => u.abs(),
                        false => 0.0,
                    };
                    reported.extend(duals.iter().zip(&weights).map(to_reported_dual));
                }
            }
        }
        by_score
    }
}

/// Consecutive rows of one block.
struct PanelRows<'a, 'm> {
    block: &'a Matrix<'m>,
    rows: Vec<u32>,
    /// The index of the first row among the rows of all the blocks.
    row_offset: usize,
}

/// Splits `row_range` of `blocks` into panels that are sized for `model_count` models.
fn split_into_panels<'a, 'm>(
    blocks: &'a [Matrix<'m>],
    row_range: Range<usize>,
    model_count: usize,
) -> Vec<PanelRows<'a, 'm>> {
    let mut panels = Vec::new();
    let mut start = 0;
    for block in blocks.iter().filter(|block| block.shape().0 > 0) {
        let end = row_range.end.min(start + block.shape().0);
        let size = block.choose_panel_size(model_count);
        for row_offset in (row_range.start.max(start)..end).step_by(size) {
            let rows =
                (row_offset..end.min(row_offset + size)).map(|row| (row - start) as u32).collect();
            panels.push(PanelRows { block, rows, row_offset });
        }
        start += block.shape().0;
    }
    panels
}

fn add_sums(total: &mut [Sums], part: Vec<Sums>) {
    total.iter_mut().zip(&part).for_each(|(total, part)| total.add(part));
}

fn count_hessian_entries(query: &Query) -> usize {
    let count_entries =
        |request: &HessianRequest| (query.subproblem.n_scores * request.count_unknowns()).pow(2);
    query.hessian_request.iter().chain(&query.projection_request).map(count_entries).sum()
}
