//! The targets and weights of held-out rows.

use crate::linalg::vector::gather;

#[derive(Clone)]
pub enum TargetData {
    Values(Vec<f64>),
    /// The index of each row's label. The model's classes come first, followed by labels that
    /// occur only in test rows.
    Classes {
        indices: Vec<u32>,
        n_classes: usize,
        n_labels: usize,
    },
    /// Multilabel data: the labels of each row.
    Multilabel {
        by_row: Vec<Vec<u32>>,
        n_labels: usize,
    },
}

impl TargetData {
    pub fn select_rows(&self, rows: &[u32]) -> Self {
        match *self {
            Self::Values(ref values) => Self::Values(gather(values, rows)),
            Self::Classes { ref indices, n_classes, n_labels } => {
                Self::Classes { indices: gather(indices, rows), n_classes, n_labels }
            }
            Self::Multilabel { ref by_row, n_labels } => Self::Multilabel {
                by_row: rows.iter().map(|&row| by_row[row as usize].clone()).collect(),
                n_labels,
            },
        }
    }

    /// The number of scores per row.
    pub fn n_scores(&self) -> usize {
        match *self {
            Self::Values(_) | Self::Classes { n_classes: 2, .. } => 1,
            Self::Classes { n_classes, .. } => n_classes,
            Self::Multilabel { n_labels, .. } => n_labels,
        }
    }
}

pub struct TestTargets {
    pub targets: TargetData,
    /// Each row's weight in a metric.
    pub weights: Vec<f64>,
    /// Its weight in the loss, which includes its class weight.
    pub loss_weights: Vec<f64>,
    /// For multilabel data, the positive rows of each label.
    positive_rows: Vec<Vec<u32>>,
}

impl TestTargets {
    pub fn new(mut targets: TargetData, weights: Vec<f64>, loss_weights: Vec<f64>) -> Self {
        let mut positive_rows = Vec::new();
        if let TargetData::Multilabel { by_row, n_labels } = &mut targets {
            positive_rows.resize(*n_labels, Vec::new());
            for (row, labels) in (0..).zip(std::mem::take(by_row)) {
                labels.iter().for_each(|&label| positive_rows[label as usize].push(row));
            }
        }
        Self { targets, weights, loss_weights, positive_rows }
    }

    /// The targets of one score: real values, or labels of ±1.
    pub fn get_score_targets(&self, score_index: usize) -> Vec<f64> {
        match &self.targets {
            TargetData::Values(values) => values.clone(),
            TargetData::Classes { indices, n_classes, .. } => {
                let class = if *n_classes == 2 { 1 } else { score_index as u32 };
                indices.iter().map(|&index| if index == class { 1.0 } else { -1.0 }).collect()
            }
            TargetData::Multilabel { .. } => {
                let mut signs = vec![-1.0; self.weights.len()];
                self.positive_rows[score_index].iter().for_each(|&row| signs[row as usize] = 1.0);
                signs
            }
        }
    }

    /// The total weight of the positive rows of `label`, for multilabel data.
    pub fn sum_label_weight(&self, label: usize) -> f64 {
        gather(&self.weights, &self.positive_rows[label]).iter().sum()
    }
}
