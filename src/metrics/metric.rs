//! The metrics: their scikit-learn names, and their values from [`MetricStatistics`].

use super::ranking::{compute_average_precision, compute_roc_auc};
use super::statistics::{ClassCounts, MetricStatistics, divide_or_zero, sum_counts};

/// The kind of prediction that is scored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PredictionKind {
    Regression,
    /// Some of scikit-learn's scorers assume `pos_label=1`. If the second class has another label,
    /// they are delegated to scikit-learn, which raises its own errors.
    Binary {
        has_positive_label_one: bool,
    },
    Multiclass,
    Multilabel,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Accuracy,
    BalancedAccuracy,
    /// The weighted harmonic mean of precision and recall. `precision_weight` is 1 for precision,
    /// 0.5 for F1, and 0 for recall.
    FScore {
        precision_weight: f64,
        average: Average,
    },
    RocAuc,
    AveragePrecision,
    LogLoss,
    Brier,
    RSquared,
    AbsoluteError,
    SquaredError,
    RootSquaredError,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Average {
    Binary,
    Micro,
    /// Over all the labels.
    MacroAllLabels,
    /// Over the classes that occur or are predicted.
    MacroPresentClasses,
    Weighted,
}

impl Metric {
    /// The metric of this `name`, or the default if there is no name. `None` means that the caller
    /// must evaluate the scorer.
    pub fn from_name(name: Option<&str>, prediction: PredictionKind) -> Option<Self> {
        use PredictionKind::*;
        Some(match (name, prediction) {
            (None | Some("r2"), Regression) => Self::RSquared,
            (Some("neg_mean_absolute_error"), Regression) => Self::AbsoluteError,
            (Some("neg_mean_squared_error"), Regression) => Self::SquaredError,
            (Some("neg_root_mean_squared_error"), Regression) => Self::RootSquaredError,
            (_, Regression) => return None,
            (Some("neg_log_loss"), _) => Self::LogLoss,
            (Some("neg_brier_score"), _) => Self::Brier,
            (None, Multilabel) => return Self::parse_f_score("f1_micro", prediction),
            (None | Some("accuracy"), Binary { .. } | Multiclass) => Self::Accuracy,
            (Some("balanced_accuracy"), Binary { .. } | Multiclass) => Self::BalancedAccuracy,
            (Some("roc_auc"), Binary { .. }) => Self::RocAuc,
            (Some("average_precision"), Binary { has_positive_label_one: true }) => {
                Self::AveragePrecision
            }
            (Some(name), _) => return Self::parse_f_score(name, prediction),
        })
    }

    fn parse_f_score(name: &str, prediction: PredictionKind) -> Option<Self> {
        let (measure, average) = name.split_once('_').unwrap_or((name, "binary"));
        let precision_weight = match measure {
            "precision" => 1.0,
            "f1" => 0.5,
            "recall" => 0.0,
            _ => return None,
        };
        let average = match (average, prediction) {
            ("binary", PredictionKind::Binary { has_positive_label_one: true })
                if name == measure =>
            {
                Average::Binary
            }
            ("micro", _) => Average::Micro,
            ("macro", PredictionKind::Multilabel) => Average::MacroAllLabels,
            ("macro", _) => Average::MacroPresentClasses,
            ("weighted", _) => Average::Weighted,
            _ => return None,
        };
        Some(Self::FScore { precision_weight, average })
    }

    pub fn needs_probabilities(self) -> bool {
        matches!(self, Self::LogLoss | Self::Brier)
    }

    /// One representative of the metrics that need the same statistics as this one. `None` if
    /// the class counts are sufficient.
    pub fn get_statistics_kind(self) -> Option<Self> {
        match self {
            Self::Accuracy | Self::BalancedAccuracy | Self::FScore { .. } => None,
            Self::AveragePrecision => Some(Self::RocAuc),
            Self::RSquared | Self::RootSquaredError => Some(Self::SquaredError),
            other => Some(other),
        }
    }

    /// The value of the metric, or NaN if it is undefined on these rows.
    pub fn compute_score(self, statistics: &mut MetricStatistics) -> f64 {
        let mean_error = statistics.error / statistics.weight;
        let classes = &statistics.by_class;
        match self {
            Self::Accuracy => {
                classes.iter().map(|class| class.true_positives).sum::<f64>() / statistics.weight
            }
            Self::BalancedAccuracy => {
                average_f_scores(classes, 0.0, |class| f64::from(class.actual_positives > 0.0))
            }
            Self::FScore { precision_weight, average } => match average {
                Average::Binary => average_f_scores(&classes[1..2], precision_weight, |_| 1.0),
                Average::Micro => {
                    average_f_scores(&[sum_counts(classes)], precision_weight, |_| 1.0)
                }
                Average::MacroAllLabels => average_f_scores(classes, precision_weight, |_| 1.0),
                Average::MacroPresentClasses => {
                    average_f_scores(classes, precision_weight, |class| {
                        f64::from(class.actual_positives + class.predicted_positives > 0.0)
                    })
                }
                Average::Weighted => {
                    average_f_scores(classes, precision_weight, |class| class.actual_positives)
                }
            },
            Self::RocAuc => compute_roc_auc(&mut statistics.ranked_rows),
            Self::AveragePrecision => compute_average_precision(&mut statistics.ranked_rows),
            Self::RSquared if statistics.n_rows < 2.0 => f64::NAN,
            Self::RSquared if statistics.squared_deviations > 0.0 => {
                1.0 - statistics.error / statistics.squared_deviations
            }
            Self::RSquared => f64::from(statistics.error == 0.0),
            Self::RootSquaredError => -mean_error.sqrt(),
            Self::LogLoss | Self::Brier | Self::AbsoluteError | Self::SquaredError => -mean_error,
        }
    }
}

/// The mean F-score of `classes`, weighted by `get_weight`.
fn average_f_scores(
    classes: &[ClassCounts],
    precision_weight: f64,
    get_weight: impl Fn(&ClassCounts) -> f64,
) -> f64 {
    let compute_f_score = |class: &ClassCounts| {
        divide_or_zero(
            class.true_positives,
            precision_weight * class.predicted_positives
                + (1.0 - precision_weight) * class.actual_positives,
        )
    };
    divide_or_zero(
        classes.iter().map(|class| get_weight(class) * compute_f_score(class)).sum(),
        classes.iter().map(&get_weight).sum(),
    )
}
