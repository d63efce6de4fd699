//! Evaluates one query on a panel of rows: from its scores to its duals, and to every sum of the
//! pass except the correlations.
//!
//! Invariant: a row that has a weight of 0 adds nothing to any sum, whatever its values.

use super::hessian::{Hessian, HessianRequest};
use super::labels::Labels;
use super::query::{Counts, DualProjection, Duals, Query, Sums};
use crate::linalg::vector::{add_scaled, dot, sum, update};
use crate::loss::{RowBatch, RowLoss, SampleLoss, with_loss};
use crate::matrix::Panel;

/// A query with its loss, and with maps from the matrix's columns to the features that it selects.
pub struct PreparedQuery<'a> {
    pub query: &'a Query,
    pub loss: &'a dyn RowLoss,
    /// For the features of the Newton Hessian.
    pub newton_column_map: Vec<u32>,
    /// For the unpenalized features, which the dual projection uses.
    pub unpenalized_column_map: Vec<u32>,
}

/// The matrix `M` of a [`DualProjection`] for each row, in the form that [`Hessian::add_rows`] takes.
struct ScalingMatrix {
    diagonal: Vec<f64>,
    coupling: Option<Vec<f64>>,
}

impl PreparedQuery<'_> {
    pub fn build_zero_sums(&self, width: usize) -> Sums {
        let query = self.query;
        let score_count = query.subproblem.n_scores;
        let is_coupled = self.loss.compute_coupling(&[], &[]).is_some();
        Sums {
            dual_sums: vec![0.0; score_count],
            curvatures: vec![0.0; score_count],
            correlations: vec![0.0; if query.needs_correlations { score_count * width } else { 0 }],
            hessian: Hessian::zeros(query.hessian_request.as_ref(), score_count, is_coupled),
            projection_system: Hessian::zeros(
                query.projection_request.as_ref(),
                score_count,
                is_coupled
                    && !query
                        .projection_request
                        .as_ref()
                        .is_some_and(|request| request.is_too_large_to_couple(score_count)),
            ),
            ..Sums::default()
        }
    }

    /// Adds the intercepts and offsets to `scores`, writes the `duals`, and adds to `sums`. Returns
    /// the weights of the panel's rows, which begin at row `first_row` of the shard.
    pub fn evaluate_panel(
        &self,
        labels: &dyn Labels,
        panel: &Panel,
        first_row: usize,
        scores: &mut [f64],
        duals: &mut [f64],
        sums: &mut Sums,
    ) -> Vec<f64> {
        let query = self.query;
        let row_count = scores.len() / query.subproblem.n_scores;
        let mut weights = vec![0.0; row_count];
        labels.write_weights(query.subproblem.subset, first_row, &mut weights);
        for (scores, &b) in scores.chunks_mut(row_count).zip(&query.intercepts) {
            // A row of weight 0 may be an outlier whose score overflows.
            update(scores, [&weights], move |z, [s]| if s > 0.0 { z + b } else { 0.0 });
        }
        if let Duals::Scores = query.duals {
            duals.copy_from_slice(scores);
            return weights;
        }
        // The maximum margin is for `α_max`, which needs the scores without their offsets.
        let raw_scores = labels.get_offsets().map(|offsets| {
            let raw = scores.to_vec();
            scores
                .chunks_mut(row_count)
                .for_each(|scores| add_scaled(scores, 1.0, &offsets[first_row..]));
            raw
        });
        let mut targets = vec![0.0; scores.len()];
        for (class, targets) in query.subproblem.classes().zip(targets.chunks_mut(row_count)) {
            labels.write_targets(class, first_row, targets);
        }
        let batch = RowBatch { targets: &targets, scores, weights: &weights };
        sums.loss += self.loss.compute_loss_and_duals(batch, duals);
        self.add_hessians(panel, batch, duals, sums);
        if let Duals::Projected(projection) = &query.duals {
            self.project_duals(projection, panel, batch, duals);
            sums.gap += self.loss.compute_batch_gap(batch, duals);
            self.add_counts(
                RowBatch { scores: raw_scores.as_deref().unwrap_or(scores), ..batch },
                duals,
                &mut sums.counts,
            );
        }
        for (k, (duals, targets)) in
            duals.chunks(row_count).zip(targets.chunks(row_count)).enumerate()
        {
            sums.dual_sums[k] += dot(duals, &weights);
            sums.dual_abs_sum += sum([duals, &weights], |[u, s]| s * u.abs());
            sums.curvatures[k] += with_loss!(self.loss.get_marginal_loss(), loss => {
                sum([targets, duals, &weights], move |[y, u, s]| s * loss.compute_curvature(y, u))
            });
        }
        weights
    }

    fn compute_curvatures(&self, targets: &[f64], duals: &[f64]) -> Vec<f64> {
        let mut curvatures = duals.to_vec();
        with_loss!(self.loss.get_marginal_loss(), loss => {
            update(&mut curvatures, [targets], move |u, [y]| loss.compute_curvature(y, u))
        });
        curvatures
    }

    /// Coupled duals move as they would if their scores changed. Any other may move by its distance
    /// to the nearest bound or to 0.
    fn compute_scaling_matrix(&self, targets: &[f64], duals: &[f64]) -> ScalingMatrix {
        if let Some(coupling) = self.loss.compute_coupling(targets, duals) {
            return ScalingMatrix {
                diagonal: self.compute_curvatures(targets, duals),
                coupling: Some(coupling),
            };
        }
        let mut diagonal = duals.to_vec();
        with_loss!(self.loss.get_marginal_loss(), loss => {
            update(&mut diagonal, [targets], move |u, [y]| loss.compute_dual_slack(y, u).min(u.abs()))
        });
        ScalingMatrix { diagonal, coupling: None }
    }

    fn add_hessians(&self, panel: &Panel, batch: RowBatch, duals: &[f64], sums: &mut Sums) {
        let build_rows = |request: &HessianRequest, column_map: &[u32]| {
            request.build_design_rows(
                &panel.gather_columns(column_map, request.features.len()),
                batch.weights.len(),
            )
        };
        if let Some(request) = &self.query.hessian_request {
            let curvatures = self.compute_curvatures(batch.targets, duals);
            let coupling = self.loss.compute_coupling(batch.targets, duals);
            let rows = build_rows(request, &self.newton_column_map);
            sums.hessian.add_rows(&rows, batch.weights, &curvatures, coupling.as_deref());
        }
        if let Some(request) = &self.query.projection_request {
            let ScalingMatrix { diagonal, coupling } =
                self.compute_scaling_matrix(batch.targets, duals);
            let rows = build_rows(request, &self.unpenalized_column_map);
            sums.projection_system.add_rows(&rows, batch.weights, &diagonal, coupling.as_deref());
        }
    }

    /// Replaces the duals by `scale·(u − M·d)`, clipped to their bounds.
    fn project_duals(
        &self,
        projection: &DualProjection,
        panel: &Panel,
        batch: RowBatch,
        duals: &mut [f64],
    ) {
        let row_count = batch.weights.len();
        if !projection.shifts.is_empty() {
            let feature_count = projection.features.len();
            let values = panel.gather_columns(&self.unpenalized_column_map, feature_count);
            let compute_shifts = |model: &[f64]| -> Vec<f64> {
                (0..row_count)
                    .map(|i| {
                        model[feature_count]
                            + dot(&values[i * feature_count..][..feature_count], model)
                    })
                    .collect()
            };
            let shifts: Vec<f64> =
                projection.shifts.chunks(feature_count + 1).flat_map(compute_shifts).collect();
            let ScalingMatrix { diagonal, coupling } =
                self.compute_scaling_matrix(batch.targets, duals);
            update(duals, [&diagonal, &shifts], |u, [m, d]| u - m * d);
            if let Some(coupling) = coupling {
                let by_score = || coupling.chunks(row_count).zip(shifts.chunks(row_count));
                let mut totals = vec![0.0; row_count];
                by_score()
                    .for_each(|(c, d)| update(&mut totals, [c, d], |total, [c, d]| total + c * d));
                for (duals, (c, d)) in duals.chunks_mut(row_count).zip(by_score()) {
                    update(duals, [c, d, &totals], |u, [c, d, total]| u + c * (total - c * d));
                }
            }
        }
        let scale = projection.scale;
        with_loss!(self.loss.get_marginal_loss(), loss => {
            update(duals, [batch.targets], move |u, [y]| loss.clip_dual(y, scale * u))
        });
    }

    fn add_counts(&self, batch: RowBatch, duals: &[f64], counts: &mut Counts) {
        let loss = self.loss.get_marginal_loss();
        for ((targets, scores), duals) in
            batch.split_by_score().zip(duals.chunks(batch.weights.len()))
        {
            let by_row = [targets, duals, batch.weights];
            counts.zero_count += sum(by_row, |[_, u, s]| f64::from((u == 0.0) & (s > 0.0)));
            counts.at_bound_count += with_loss!(loss, loss => {
                sum(by_row, move |[y, u, s]| f64::from(!loss.is_free(y, u) & (s > 0.0)))
            });
            counts.max_margin =
                counts.max_margin.max(loss.compute_max_margin(targets, scores, 0.0));
        }
    }
}
