//! The joint multi-class problem (Zhang and others, JMLR 2019), as a binary one on pairs:
//!
//! ```text
//! Σ_i s_i Σ_{k ≠ y_i} loss(1, z_{i,y_i} − z_ik) + Σ_k penalty(w_k)
//! ```
//!
//! This file builds the dataset of (sample, incorrect class) pairs, whose rows `matrix/pairs.rs`
//! reads, and maps columns, duals and coefficients between pairs and samples. Each class's
//! intercept is an unpenalized column. Most code then sees a binary problem; `solver/joint_cd/`
//! works on the classes directly.
//! Invariant: weights and penalties are both divided by `K − 1`, so that the weights still sum to 1
//! and the optimum is unchanged.

use sprs::CsVecI;

use super::intercepts::Flows;
use super::{Dataset, DatasetOptions, Intercepts, Problem, Samples, Units};
use crate::error::{Result, ensure};
use crate::linalg::vector::gather;
use crate::loss::{Loss, SampleLoss};
use crate::matrix::{MAX_DIMENSION, Matrix, PairParts, Pairs};
use crate::memory::{reserve_memory, size_of_vectors};
use crate::penalty::ElasticNet;

/// The maximum number of classes. Fitting the intercepts solves a dense system of this size.
const MAX_CLASSES: usize = 2048;

impl<'a> Dataset<'a> {
    /// The dataset of the joint multi-class problem, for [`Problem::joint`].
    ///
    /// `classes` has the class index of each row, from 0. Every class needs a row of positive
    /// weight.
    pub fn joint(matrix: &'a Matrix<'a>, classes: &[u32], options: DatasetOptions) -> Result<Self> {
        ensure!(
            options.unpenalized.is_empty(),
            "multi_class='joint' supports unpenalized only with loss='logistic'"
        );
        let base = Self::new(matrix, options)?;
        let (n_rows, n_columns) = matrix.shape();
        let n_labels = classes.len();
        ensure!(n_labels == n_rows, "y has {n_labels} entries, but X has {n_rows} rows");
        let mut present_classes = gather(classes, &base.rows);
        present_classes.sort_unstable();
        present_classes.dedup();
        let n_classes = present_classes.len();
        ensure!(
            n_classes >= 2 && classes.iter().all(|&class| (class as usize) < n_classes),
            "classes must be numbered consecutively from 0, with at least two classes and a row of \
             positive weight in each"
        );
        ensure!(
            n_classes <= MAX_CLASSES,
            "the joint problem allows at most {MAX_CLASSES} classes, but y has {n_classes}"
        );
        let columns_per_class = n_columns + usize::from(options.fit_intercept);
        ensure!(
            n_rows.max(columns_per_class).saturating_mul(n_classes) <= MAX_DIMENSION,
            "the joint problem requires max(n_rows, n_columns) * n_classes <= {MAX_DIMENSION}, but \
             X has shape ({n_rows}, {n_columns}) and y has {n_classes} classes"
        );

        base.into_pairs(
            matrix,
            Pairs { classes: classes.to_vec(), n_classes, width: columns_per_class },
        )
    }

    /// Builds the dataset of pairs from these samples, which are rows of `matrix`.
    pub(super) fn into_pairs(self, matrix: &'a Matrix<'a>, pairs: Pairs) -> Result<Self> {
        let n_classes = pairs.n_classes;
        let _reserved = reserve_memory(
            size_of_vectors(5, n_classes * self.rows.len())
                + size_of_vectors(13, n_classes * pairs.width),
        )?;
        let n_other_classes = (n_classes - 1) as f64;
        let rows: Vec<u32> = self.rows.iter().flat_map(|&row| pairs.get_row_pairs(row)).collect();
        let weights =
            self.weights.iter().flat_map(|s| vec![s / n_other_classes; n_classes - 1]).collect();
        let intercepts = if self.intercepts.are_fitted() {
            Intercepts::ByClass(Flows::new(&pairs, &rows))
        } else {
            Intercepts::None
        };
        let penalty = self.build_joint_penalty(&pairs);
        let mut joint = Self::from_parts(
            matrix.borrow_with_pairs(Some(pairs)),
            rows,
            weights,
            penalty,
            intercepts,
        );
        joint.base = Some(Box::new(self));
        Ok(joint)
    }

    /// This dataset's penalty divided by `K − 1` and repeated for each class, with any intercepts
    /// unpenalized.
    fn build_joint_penalty(&self, pairs: &Pairs) -> ElasticNet {
        let Pairs { n_classes, width: columns_per_class, .. } = *pairs;
        let n_other_classes = (n_classes - 1) as f64;
        // An intercept's `l2` only scales its proximal term. It is set so that the intercept adds
        // as much to a row's squared norm as all the features do.
        let squared_row_norm: f64 = (0..self.n_features()).map(|j| self.get_variance(j)).sum();
        let intercept_l2 = if squared_row_norm > 1e-150 { 1.0 / squared_row_norm } else { 1.0 };
        let per_class = |scales: &[f64], intercept_scale: f64| {
            let one_class = scales.iter().chain([&intercept_scale]).take(columns_per_class);
            one_class.map(|scale| scale / n_other_classes).collect::<Vec<_>>().repeat(n_classes)
        };
        let last_columns = (1..=n_classes).map(|class| (class * columns_per_class - 1) as u32);
        ElasticNet {
            l1: per_class(&self.penalty.l1, 0.0),
            l2: per_class(&self.penalty.l2, intercept_l2),
            unpenalized: last_columns.filter(|_| self.intercepts.are_fitted()).collect(),
        }
    }

    /// This dataset on a `matrix` that holds only the sorted `features`, which must include every
    /// unpenalized one.
    pub(crate) fn select_columns<'b>(
        &self,
        matrix: &'b Matrix<'b>,
        features: &[u32],
    ) -> Result<Dataset<'b>> {
        let base = self.get_base();
        let penalty = base.penalty.select_features(features);
        let subset = Dataset::from_parts(
            matrix.borrow_with_pairs(None),
            base.rows.clone(),
            base.weights.clone(),
            penalty,
            base.intercepts.clone(),
        );
        let Some(pairs) = &self.matrix.pairs else { return Ok(subset) };
        let columns_per_class = pairs.width - base.n_features() + features.len();
        subset.into_pairs(matrix, Pairs { width: columns_per_class, ..pairs.clone() })
    }

    /// For the joint problem, the class of each sample of the base dataset.
    pub(crate) fn gather_sample_classes(&self) -> Vec<u32> {
        self.matrix
            .pairs
            .iter()
            .flat_map(|pairs| gather(&pairs.classes, &self.get_base().rows))
            .collect()
    }

    pub(crate) fn is_joint(&self) -> bool {
        self.base.is_some()
    }

    /// The dataset from which the pairs were built, or `self` if it is not joint.
    pub(crate) fn get_base(&self) -> &Self {
        self.base.as_deref().unwrap_or(self)
    }

    /// The base dataset's column for `feature`, or `None` for an intercept.
    pub(super) fn get_base_column(&self, feature: usize) -> Option<usize> {
        let column = self.matrix.pairs.as_ref().map_or(feature, |pairs| feature % pairs.width);
        Some(column).filter(|&j| j < self.get_base().n_features())
    }

    /// Converts `subset`, a subset of the base samples, to pairs if this dataset is joint. In that
    /// case returns `None` unless `accept(before, after)` holds for the total weights of the
    /// classes.
    pub(super) fn pair_subset<'b>(
        &'b self,
        subset: Dataset<'b>,
        accept: fn(&[f64], &[f64]) -> bool,
    ) -> Result<Option<Dataset<'b>>> {
        let Some(pairs) = &self.matrix.pairs else { return Ok(Some(subset)) };
        let class_weights = |dataset: &Dataset| {
            let mut class_weights = vec![0.0; pairs.n_classes];
            let classes = gather(&pairs.classes, &dataset.rows);
            classes.iter().zip(&dataset.weights).for_each(|(&k, s)| class_weights[k as usize] += s);
            class_weights
        };
        let is_accepted = accept(&class_weights(self.get_base()), &class_weights(&subset));
        is_accepted.then(|| subset.into_pairs(&self.matrix, pairs.clone())).transpose()
    }

    /// [`Self::order_block_columns`] for pairs: every class gets each base column that any class
    /// needs.
    pub(super) fn order_joint_block_columns(
        &self,
        features: &[u32],
    ) -> Option<(Vec<u32>, Vec<f64>)> {
        let pairs = self.matrix.pairs.as_ref()?;
        let base = self.get_base();
        let mut base_columns = pairs.list_stored_columns(features);
        let intercept = base_columns.pop_if(|j| *j as usize == base.n_features());
        let (mut base_columns, centers) = base.order_block_columns(&base_columns);
        base_columns.extend(intercept);
        Some((pairs.expand_to_all_classes(&base_columns), centers))
    }

    /// The duals of the pairs by class and row, with 0 at each row's true class.
    pub(super) fn arrange_duals_by_class(&self, duals: &[f64]) -> Option<Vec<f64>> {
        let pairs = self.matrix.pairs.as_ref()?;
        let n_rows = pairs.classes.len();
        let mut per_class = vec![0.0; pairs.n_classes * n_rows];
        for (&pair, &theta) in self.rows.iter().zip(duals) {
            let PairParts { row, other_class: other, .. } = pairs.split_pair(pair);
            per_class[other as usize * n_rows + row as usize] = theta;
        }
        Some(per_class)
    }

    /// Splits `coefs` into the feature coefficients and the intercepts.
    pub(crate) fn split_intercepts(
        &self,
        coefs: CsVecI<f64, u32>,
        shared_intercept: f64,
    ) -> (CsVecI<f64, u32>, Vec<f64>) {
        let Some(pairs) = &self.matrix.pairs else { return (coefs, vec![shared_intercept]) };
        let n_features = self.get_base().n_features();
        let mut intercepts = vec![0.0; pairs.n_classes];
        let mut feature_coefs = CsVecI::empty(pairs.n_classes * n_features);
        for (j, &w) in coefs.iter() {
            match (j / pairs.width, j % pairs.width) {
                (class, j) if j < n_features => feature_coefs.append(class * n_features + j, w),
                (class, _) => intercepts[class] = w,
            }
        }
        let mean = intercepts.iter().sum::<f64>() / pairs.n_classes as f64;
        (feature_coefs, intercepts.iter().map(|b| b - mean).collect())
    }

    /// Sets correlations to 0 if they are within rounding error. A class's duals sum to 0 only up
    /// to rounding, and that residual times a column's mean would give a spurious `β_max`.
    pub(super) fn zero_negligible_correlations(&self, correlations: &mut [f64]) {
        let Some(base) = self.base.as_ref().filter(|base| base.intercepts.are_fitted()) else {
            return;
        };
        let n_features = base.n_features();
        for class_values in correlations.chunks_mut(n_features + 1) {
            let constraint_residual = std::mem::take(&mut class_values[n_features]);
            for (j, v) in class_values[..n_features].iter_mut().enumerate() {
                *v = if v.abs() <= 2.0 * (base.get_mean(j) * constraint_residual).abs() {
                    0.0
                } else {
                    *v
                };
            }
        }
    }

    /// Sets any joint intercepts among `coefs` so that each class's mean score is 0.
    pub(super) fn center_scores(&self, coefs: &mut [f64]) {
        let Some(base) = self.base.as_ref().filter(|base| base.intercepts.are_fitted()) else {
            return;
        };
        let n_features = base.n_features();
        for class_values in coefs.chunks_mut(n_features + 1) {
            class_values[n_features] =
                -(0..n_features).map(|j| base.get_mean(j) * class_values[j]).sum::<f64>();
        }
    }
}

impl<'a> Problem<'a> {
    /// The joint multi-class problem of a [`Dataset::joint`], for either hinge.
    pub fn joint(dataset: &'a Dataset<'a>, loss: Loss) -> Result<Self> {
        let n_classes = dataset.matrix.pairs.as_ref().map_or(0, |pairs| pairs.n_classes);
        ensure!(n_classes > 0, "a joint problem needs a dataset made by Dataset::joint");
        ensure!(!loss.is_regression(), "a joint problem needs a classification loss");
        ensure!(
            loss.is_smooth() && loss.as_quadratic_dual().is_some(),
            "multi_class='joint' needs a smooth loss; use loss='smoothed_hinge' or \
             loss='squared_hinge'"
        );
        let _reserved = dataset.reserve_for_problem()?;
        let targets = vec![1.0; dataset.rows.len()];
        let weights = dataset.weights.clone();
        let n_other_classes = (n_classes - 1) as f64;
        let units = Units {
            objective_scale: n_other_classes,
            tolerance_scale: 1.0 / n_other_classes,
            ..Units::IDENTITY
        };
        Ok(Self::from_samples(
            dataset,
            Samples { loss, targets, weights, fixed_sums: [0.0; 2] },
            units,
        ))
    }
}
