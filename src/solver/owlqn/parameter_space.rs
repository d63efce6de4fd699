//! The parameter space of a descent on a working set. For each score, a point has the coefficients
//! of the working set and then the intercept for the centered columns.

use crate::data::{ALL_ROWS, HessianRequest, Query, Subproblem, Sums};
use crate::linalg::vector::{dot, gather};
use crate::problem::{ProblemSet, Sketch};
use crate::solver::warm_start::WarmStart;

pub struct ParameterSpace {
    pub features: Vec<u32>,
    pub centers: Vec<f64>,
    pub densities: Vec<f64>,
    /// Has an extra 1 at the end, for the intercept.
    pub variances: Vec<f64>,
    pub sketch: Sketch,
    pub has_intercept: bool,
    /// The indices of the unpenalized features in `features`.
    pub unpenalized: Vec<u32>,
}

impl ParameterSpace {
    /// The `features` must be sorted, and include every unpenalized one.
    pub fn new(problems: &ProblemSet, features: Vec<u32>, sketch: Option<&Sketch>) -> Self {
        let moments = &problems.statistics().moments;
        let find_local_index = |j: &u32| features.partition_point(|other| other < j) as u32;
        Self {
            centers: gather(&moments.centers, &features),
            densities: gather(&moments.densities, &features),
            variances: [gather(&moments.variances, &features), vec![1.0]].concat(),
            sketch: sketch
                .map(|sketch| sketch.select_with_intercept(&features))
                .unwrap_or_default(),
            has_intercept: problems.statistics().has_intercept,
            unpenalized: problems
                .get_penalty_scales(ALL_ROWS)
                .unpenalized
                .iter()
                .map(find_local_index)
                .collect(),
            features,
        }
    }

    /// The number of coordinates of one score: the features and the intercept.
    pub fn get_stride(&self) -> usize {
        self.features.len() + 1
    }

    /// The indices whose correlations must be 0: the unpenalized columns, and last any intercept.
    pub fn iter_free_indices(&self) -> impl Iterator<Item = usize> {
        let intercept = self.has_intercept.then_some(self.features.len());
        self.unpenalized.iter().map(|&local_index| local_index as usize).chain(intercept)
    }

    /// Requests the linear system of the dual projection, unless no coordinate is free.
    pub fn build_projection_request(&self) -> Option<HessianRequest> {
        self.iter_free_indices().next().map(|_| HessianRequest {
            features: self.unpenalized.clone(),
            centers: gather(&self.centers, &self.unpenalized),
        })
    }

    /// A query for the model at `point`, with its intercepts for the uncentered features.
    pub fn build_point_query(&self, subproblem: Subproblem, point: &[f64]) -> Query {
        let width = self.features.len();
        let mut coefs = Vec::with_capacity(subproblem.n_scores * width);
        let mut intercepts = Vec::new();
        for point in point.chunks(self.get_stride()) {
            coefs.extend_from_slice(&point[..width]);
            intercepts.push(point[width] - dot(&self.centers, point));
        }
        Query::new(subproblem, coefs, intercepts)
    }

    /// A query for the model of `start`, whose features are sorted. Coefficients outside this space
    /// are dropped.
    pub fn build_query(&self, subproblem: Subproblem, start: &WarmStart) -> Query {
        let features = &self.features;
        let mut cursor = 0;
        let find_index = |&j: &u32| {
            cursor += features[cursor..].iter().take_while(|&&other| other < j).count();
            (features.get(cursor) == Some(&j)).then_some(cursor)
        };
        let indices: Vec<Option<usize>> = start.features.iter().map(find_index).collect();
        let mut coefs = vec![0.0; subproblem.n_scores * features.len()];
        for (score, dense) in coefs.chunks_mut(features.len()).enumerate() {
            let entries = indices.iter().zip(start.get_coefs(score));
            entries
                .filter_map(|(index, &w)| Some(((*index)?, w)))
                .for_each(|(index, w)| dense[index] = w);
        }
        Query::new(subproblem, coefs, start.intercepts.clone())
    }

    /// The inverse of [`Self::build_point_query`].
    pub fn extract_point(&self, query: &Query) -> Vec<f64> {
        let mut point = Vec::with_capacity(query.subproblem.n_scores * self.get_stride());
        for (coefs, intercept) in query.coefs.chunks(self.features.len()).zip(&query.intercepts) {
            point.extend_from_slice(coefs);
            point.push(intercept + dot(coefs, &self.centers));
        }
        point
    }

    /// The inverse of [`Self::take_correlations`].
    pub fn restore_correlations(&self, centered: &[f64], sums: &Sums) -> Vec<f64> {
        let mut uncentered = Vec::with_capacity(centered.len());
        for (centered, &dual_sum) in centered.chunks(self.get_stride()).zip(&sums.dual_sums) {
            uncentered.extend(
                centered.iter().zip(&self.centers).map(|(v, center)| v + dual_sum * center),
            );
        }
        uncentered
    }

    /// Takes the correlations out of `sums`, in these coordinates.
    pub fn take_correlations(&self, sums: &mut Sums) -> Vec<f64> {
        let uncentered = std::mem::take(&mut sums.correlations);
        let mut centered = Vec::with_capacity(uncentered.len() + sums.dual_sums.len());
        for (uncentered, &dual_sum) in uncentered.chunks(self.features.len()).zip(&sums.dual_sums) {
            centered.extend(
                uncentered.iter().zip(&self.centers).map(|(v, center)| v - dual_sum * center),
            );
            centered.push(if self.has_intercept { dual_sum } else { 0.0 });
        }
        centered
    }
}
