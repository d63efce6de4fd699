//! The targets of each fold in memory: its priors, its test targets, and its training targets if it
//! lacks some classes.

use crate::linalg::vector::find_max;
use crate::linalg::vector::{dot, gather, scale};
use crate::metrics::{LossForm, TargetData, TestTargets};
use crate::problem::WeightedSubset;

/// The targets of all the rows, from which those of a fold are derived.
pub struct SearchTargets<'a> {
    pub data: &'a TargetData,
    /// The weight of each row in the metric.
    pub score_weights: &'a [f64],
    pub form: LossForm,
}

/// The classes in a fold's training rows, and each row's target in a problem on those classes only.
pub struct PresentClasses {
    pub classes: Vec<usize>,
    pub targets: Vec<f64>,
}

impl SearchTargets<'_> {
    /// The joint SVM needs training rows of every class. If some class has no row with positive
    /// `weights`, returns the other classes, and targets that are renumbered over them. Two classes
    /// give a binary problem.
    pub fn find_present_classes(&self, weights: &[f64]) -> Option<PresentClasses> {
        let TargetData::Classes { indices, n_classes, .. } = self.data else {
            return None;
        };
        if self.form != LossForm::Pairs {
            return None;
        }
        let mut is_present = vec![false; *n_classes];
        indices
            .iter()
            .zip(weights)
            .filter(|(_, s)| **s > 0.0)
            .for_each(|(&k, _)| is_present[k as usize] = true);
        let classes: Vec<usize> = (0..*n_classes).filter(|&class| is_present[class]).collect();
        let compute_target = |&class_index: &u32| {
            let local_index = classes.binary_search(&(class_index as usize)).unwrap_or(0) as f64;
            if classes.len() == 2 { 2.0 * local_index - 1.0 } else { local_index }
        };
        let targets =
            (classes.len() < *n_classes).then(|| indices.iter().map(compute_target).collect())?;
        Some(PresentClasses { classes, targets })
    }

    /// The mean target of `subset`, or the fraction of positive labels for each score.
    pub fn compute_priors(&self, subset: &WeightedSubset) -> Vec<f64> {
        let dataset = subset.dataset.get_base();
        match self.data {
            TargetData::Values(values) => {
                vec![dot(&gather(values, &dataset.rows), &dataset.weights)]
            }
            TargetData::Multilabel { .. } => subset.class_fractions().to_vec(),
            TargetData::Classes { indices, n_classes, .. } => {
                let mut fractions = vec![0.0; *n_classes];
                dataset
                    .rows
                    .iter()
                    .zip(&dataset.weights)
                    .for_each(|(&row, s)| fractions[indices[row as usize] as usize] += s);
                fractions.split_off(n_classes - self.data.n_scores())
            }
        }
    }

    pub fn build_test_targets(
        &self,
        test_rows: &[u32],
        row_weights: &[f64],
        priors: &[f64],
    ) -> TestTargets {
        let target_data = self.data.select_rows(test_rows);
        let mut loss_weights = gather(row_weights, test_rows);
        if let TargetData::Classes { indices, .. } = &target_data
            && self.form != LossForm::Separate
        {
            // A joint loss is infinite for a class that is absent from the training rows.
            let unseen = loss_weights
                .iter_mut()
                .zip(indices)
                .filter(|(_, k)| priors.get(**k as usize) == Some(&0.0));
            unseen.for_each(|(weight, _)| *weight = 0.0);
        }
        let mut weights = gather(self.score_weights, test_rows);
        let weight_scale = find_max(self.score_weights.iter().copied()).log2().floor().exp2();
        scale(&mut weights, if weight_scale.is_normal() { weight_scale.recip() } else { 1.0 });
        TestTargets::new(target_data, weights, loss_weights)
    }
}
