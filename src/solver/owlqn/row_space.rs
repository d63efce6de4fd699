//! Ridge problems on wide data, solved in the [span of the rows](RowSpan).

use std::sync::OnceLock;

use crate::data::{ALL_ROWS, Subproblem};
use crate::error::Result;
use crate::linalg::vector::{add_scaled, dot, list_indices, update};
use crate::matrix::Arithmetic;
use crate::penalty::ElasticNet;
use crate::problem::{Dataset, Moments, ProblemSet, RowSpan, Sketch, Statistics};
use crate::solver::warm_start::WarmStart;

pub struct RowSpace {
    pub span: RowSpan,
    /// The statistics of the problem whose columns are a basis of the span.
    pub statistics: Statistics,
}

impl RowSpace {
    /// Returns `None` if the rows are all the same.
    pub fn new(dataset: &Dataset, full: &Statistics) -> Result<Option<Self>> {
        let Some(span) = RowSpan::new(dataset)? else { return Ok(None) };
        let rank = span.variances.len();
        let variances = span.variances.clone();
        let statistics = Statistics {
            sketch: OnceLock::from(Sketch {
                residual_variances: variances.clone(),
                ..Default::default()
            }),
            moments: Moments { centers: vec![0.0; rank], variances, densities: vec![1.0; rank] },
            penalties: vec![ElasticNet::new(vec![1.0; rank])],
            priors: full.priors.clone(),
            supports_f32_products: false,
            ..*full
        };
        Ok(Some(Self { span, statistics }))
    }

    /// The model in the span that has the same scores as `start`.
    pub fn project(
        &self,
        dataset: &Dataset,
        problems: &ProblemSet,
        subproblem: Subproblem,
        start: &WarmStart,
    ) -> WarmStart {
        if start.features.is_empty() {
            return WarmStart { intercepts: start.intercepts.clone(), ..WarmStart::default() };
        }
        let coefs = start.to_dense(subproblem.n_scores, problems.n_features());
        let models: Vec<&[f64]> = coefs.chunks(problems.n_features()).collect();
        let mut intercepts = start.intercepts.clone();
        let mut projected = Vec::new();
        let scores = dataset.matrix.compute_scores_batch(&dataset.rows, &models, Arithmetic::Exact);
        for ((model, mut scores), intercept) in models.iter().zip(scores).zip(&mut intercepts) {
            let mean_score = dot(model, &problems.statistics().moments.centers);
            update(&mut scores, [], move |z, []| z - mean_score);
            *intercept += mean_score;
            projected.extend(self.span.inverse.iter().map(|vector| dot(vector, &scores)));
        }
        WarmStart::from_dense(&projected, &list_indices(self.span.inverse.len()), intercepts)
    }

    /// The inverse of [`Self::project`].
    pub fn expand(
        &self,
        dataset: &Dataset,
        problems: &ProblemSet,
        subproblem: Subproblem,
        projected: &WarmStart,
    ) -> WarmStart {
        let rank = self.span.inverse.len();
        let compute_row_factors = |coefs: &[f64]| {
            let mut factors = vec![0.0; dataset.rows.len()];
            coefs
                .iter()
                .zip(&self.span.inverse)
                .for_each(|(&coef, vector)| add_scaled(&mut factors, coef, vector));
            factors
        };
        let factors: Vec<Vec<f64>> = projected
            .to_dense(subproblem.n_scores, rank)
            .chunks(rank)
            .map(compute_row_factors)
            .collect();
        let ones = vec![1.0; dataset.rows.len()];
        let mut coefs = dataset.matrix.compute_correlations_batch(&dataset.rows, &ones, &factors);
        let mut intercepts = projected.intercepts.clone();
        let centers = &problems.statistics().moments.centers;
        for ((coefs, factors), intercept) in coefs.iter_mut().zip(&factors).zip(&mut intercepts) {
            let total = dot(factors, &ones);
            update(
                coefs,
                [centers, &problems.get_penalty_scales(ALL_ROWS).l2],
                move |v, [center, l2]| (v - total * center) / l2,
            );
            *intercept -= dot(coefs, centers);
        }
        WarmStart::from_dense(&coefs.concat(), &list_indices(problems.n_features()), intercepts)
    }
}
