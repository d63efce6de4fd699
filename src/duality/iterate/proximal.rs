//! The proximal term, for coefficients that have no L2 penalty: all of them at `α = 0`, and any
//! unpenalized ones. A proximal step adds an L2 term centered on each one's previous value:
//!
//! ```text
//! (α/2)·l2_j·(w_j − center_j)²      which only adds  α·l2_j·center_j  to the correlation v_j
//! ```
//!
//! Invariant: inside [`Iterate::with_proximal_term`] the iterate is that of an ordinary elastic
//! net. Outside, a finite gap is the true problem's.

use super::scores::ScoreBounds;
use super::{Iterate, PrimarySide, ProximalTerm};
use crate::duality::reduced::find_high_variance_columns;
use crate::linalg::vector::{SUM_ERROR, add_scaled, gather, list_indices, scale, sum};
use crate::loss::SampleLoss;

impl Iterate<'_> {
    pub fn needs_proximal_term(&self) -> bool {
        !self.regularization.is_strongly_convex() || !self.reduced.penalty.unpenalized.is_empty()
    }

    /// At `α = 0`, `l2` only scales the proximal term. This increases it on high-variance columns,
    /// so that all columns are damped equally. The iterate must then be reinitialized, and stay at
    /// `α = 0`.
    pub fn equilibrate_columns(&mut self) {
        let reduced = &mut self.state.reduced;
        let dataset = reduced.dataset;
        let mut l2 = reduced.penalty.l2.clone();
        let median = dataset.get_median_variance();
        for (l2, j) in l2.iter_mut().zip(reduced.features.iter().map(|&j| j as usize)) {
            if dataset.penalty.l1[j] > 0.0 {
                *l2 = dataset.penalty.l2[j] * (dataset.get_variance(j) / median).max(1.0);
            }
        }
        if l2 != reduced.penalty.l2 {
            self.set_l2(l2);
        }
    }

    /// Between steps: multiplies the weight of the term on each unpenalized column by `factor`.
    pub fn scale_unpenalized_term(&mut self, factor: f64) {
        let penalty = &self.reduced.penalty;
        let mut l2 = penalty.l2.clone();
        penalty.unpenalized.iter().for_each(|&j| l2[j as usize] *= factor);
        self.set_l2(l2);
        self.set_coefs(self.coefs.clone());
    }

    fn set_l2(&mut self, l2: Vec<f64>) {
        let reduced = &mut self.state.reduced;
        reduced.penalty.l2 = l2;
        reduced.squared_norms =
            reduced.block.compute_squared_norms(&reduced.penalty.compute_inverse_l2());
        reduced.high_variance =
            find_high_variance_columns(reduced.dataset, &reduced.features, &reduced.penalty);
        self.score_bounds = ScoreBounds::new(reduced, self.score_bounds.is_lazy);
        self.invalidate_gap();
    }

    /// L1 factors lowered by the rounding error of the correlations, so that the duals stay
    /// feasible. On a column near 1e12 that error can be all of `β`, but its coefficient is then
    /// negligible.
    fn compute_tightened_l1(&self) -> Vec<f64> {
        let reduced = &self.reduced;
        let beta = self.regularization.beta;
        // Duals are of the order of 1, or of `1/γ` if that is less, as it is for tiny targets.
        let error = SUM_ERROR / reduced.samples.loss.gamma().max(1.0);
        let tightened = |(&l1, &j): (&f64, &u32)| {
            (l1 - error * reduced.dataset.get_centered_norm(j as usize) / beta).max(0.1 * l1)
        };
        reduced.penalty.l1.iter().zip(&reduced.features).map(tightened).collect()
    }

    /// Runs `step` with a proximal term around `center`, whose weight is `weight` at `α = 0`.
    pub fn with_proximal_term<T>(
        &mut self,
        center: &[f64],
        weight: f64,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let regularization = self.regularization;
        let unpenalized = std::mem::take(&mut self.state.reduced.penalty.unpenalized);
        let (alpha, columns) = match regularization.is_strongly_convex() {
            true => (regularization.alpha, &unpenalized),
            false => (weight, &list_indices(center.len())),
        };
        let mut shift = vec![0.0; center.len()];
        for j in columns.iter().map(|&j| j as usize) {
            shift[j] = alpha * self.reduced.penalty.l2[j] * center[j];
        }
        add_scaled(&mut self.state.correlations, 1.0, &shift);
        self.proximal = Some(ProximalTerm { shift });
        self.set_alpha(alpha);
        let l1 = (!regularization.is_strongly_convex()).then(|| {
            let tightened = self.compute_tightened_l1();
            std::mem::replace(&mut self.state.reduced.penalty.l1, tightened)
        });

        let result = step(self);

        if let Some(ProximalTerm { shift }) = self.proximal.take() {
            add_scaled(&mut self.state.correlations, -1.0, &shift);
        }
        self.state.reduced.penalty.unpenalized = unpenalized;
        if let Some(l1) = l1 {
            self.state.reduced.penalty.l1 = l1;
        }
        self.set_alpha(regularization.alpha);
        result
    }

    /// Runs `step` with a dual proximal term of weight `smoothing_width` around `center`. During
    /// `step` the iterate has the smoothed loss; afterwards its gap is that of the true loss.
    pub fn with_smoothed_loss<T>(
        &mut self,
        smoothing_width: f64,
        center: &[f64],
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let samples = &mut self.state.reduced.samples;
        let true_loss = samples.loss;
        let true_targets = samples.targets.clone();
        if let Some(smoothed) = samples.loss.with_smoothing(smoothing_width) {
            samples.loss = smoothed;
            add_scaled(&mut samples.targets, smoothing_width, center);
        }
        self.update_active_set_and_gap();
        let result = step(self);
        let samples = &mut self.state.reduced.samples;
        samples.loss = true_loss;
        samples.targets = true_targets;
        self.state.primary_side = PrimarySide::Neither;
        self.update_active_set_and_gap();
        result
    }

    /// Within a proximal step: evaluates that step's gap for the current coefficients and duals.
    pub fn update_proximal_gap(&mut self) {
        assert!(self.proximal.is_some(), "outside a step the duals may be infeasible");
        self.update_active_set_and_gap();
    }

    /// Between steps: the maximum violation of the dual constraints, relative to the L1 threshold.
    pub fn compute_kkt_violation(&self) -> f64 {
        1.0 / self.reduced.penalty.compute_dual_scaling(self.regularization, &self.correlations)
            - 1.0
    }

    /// Between steps: an approximate lower bound on the result of [`Self::certify_if`]. Reads no
    /// row.
    pub fn estimate_gap_lower_bound(&self) -> f64 {
        let penalty = &self.reduced.penalty;
        let regularization = self.regularization;
        if regularization.is_strongly_convex() {
            return 0.0;
        }
        let dual_scale = penalty.compute_dual_scaling(regularization, &self.correlations);
        let feature_vectors =
            [&penalty.mask_unpenalized(&self.coefs)[..], &self.correlations, &penalty.l1];
        sum(feature_vectors, move |[w, v, l1]| {
            regularization.compute_lasso_gap(w, dual_scale * v, l1)
        })
    }

    /// Between steps: makes the duals feasible and returns the true gap. If `is_accepted` rejects
    /// that gap, restores the infeasible duals, which are a better start for the next step.
    pub fn certify_if(&mut self, is_accepted: impl Fn(f64) -> bool) -> f64 {
        let old_duals = self.duals.clone();
        let old_correlations = self.correlations.clone();
        let old_primary_side = self.primary_side;
        if !self.regularization.is_strongly_convex() {
            // Feasibility depends on the correlations, so remove their accumulated rounding error.
            self.state.correlations = self.compute_correlations();
        }
        if !self.reduced.penalty.unpenalized.is_empty() {
            self.transform_duals(|reduced, duals| {
                reduced.dataset.intercepts.project_duals(&reduced.samples, duals);
            });
            self.state.reduced.penalty.zero_unpenalized(&mut self.state.correlations);
            self.center_intercepts();
        }
        let dual_scale =
            self.reduced.penalty.compute_dual_scaling(self.regularization, &self.correlations);
        scale(&mut self.state.duals, dual_scale);
        scale(&mut self.state.correlations, dual_scale);
        self.state.primary_side = PrimarySide::Neither;
        self.update_active_set_and_gap();
        let gap = self.gap;
        if !is_accepted(gap) {
            self.state.duals = old_duals;
            self.state.correlations = old_correlations;
            self.state.primary_side = old_primary_side;
            self.invalidate_gap();
        }
        gap
    }

    /// A constant added to every class's intercept changes no margin, so rounding lets it drift.
    fn center_intercepts(&mut self) {
        let columns = self.reduced.get_intercept_columns();
        let mut coefs = self.coefs.clone();
        let mean = gather(&coefs, columns).iter().sum::<f64>() / columns.len().max(1) as f64;
        if mean.abs() > 1.0 {
            columns.iter().for_each(|&j| coefs[j as usize] -= mean);
            self.set_coefs(coefs);
        }
    }

    /// Between steps: returns `coefs` with the unpenalized ones optimized. Reads every row.
    pub fn fit_unpenalized_coefs(&self, mut coefs: Vec<f64>) -> Vec<f64> {
        let reduced = &self.reduced;
        if !reduced.penalty.unpenalized.is_empty() {
            let mut scores = reduced.block.compute_scores(&list_indices(self.duals.len()), &coefs);
            let mut columns_by_feature = reduced.penalty.unpenalized.clone();
            columns_by_feature.sort_by_key(|&local_index| reduced.features[local_index as usize]);
            let columns = (&mut coefs[..], &columns_by_feature[..]);
            reduced.dataset.intercepts.fit(&reduced.samples, &mut scores, columns, self.intercept);
        }
        coefs
    }
}
