//! The nodes that a pattern search has evaluated, and comparisons between them.

use super::lattice::{Node, Region};
use super::point::GridPointResult;
use super::selection::select_point;
use crate::linalg::vector::{find_max, find_min};

/// A loss is better than another if it is lower by this fraction, and by a standard error.
const MIN_GAIN: f64 = 0.01;
/// The fraction of the loss that a model must remove to count as having found a signal.
const MIN_SIGNAL: f64 = 0.04;
/// A loss counts as 0 below this fraction of the largest. In regression, only rounding error does.
const NEGLIGIBLE_LOSS: f64 = 1e-3;
const NEGLIGIBLE_REGRESSION_LOSS: f64 = 1e-18;

pub struct EvaluatedNode {
    pub node: Node,
    /// The index of the batch that proposed the node.
    pub batch: usize,
    /// The index in `SearchHistory::results` of each of the node's points.
    pub indices: Vec<usize>,
}

pub struct SearchHistory {
    pub visits: Vec<EvaluatedNode>,
    pub results: Vec<GridPointResult>,
    negligible_fraction: f64,
}

impl SearchHistory {
    pub fn new(is_regression: bool) -> Self {
        let negligible_fraction =
            if is_regression { NEGLIGIBLE_REGRESSION_LOSS } else { NEGLIGIBLE_LOSS };
        Self { visits: Vec::new(), results: Vec::new(), negligible_fraction }
    }

    pub fn find_visit(&self, node: Node) -> Option<&EvaluatedNode> {
        self.visits.iter().find(|visit| visit.node == node)
    }

    pub fn iter_region(&self, region: Region) -> impl Iterator<Item = &EvaluatedNode> {
        self.visits.iter().filter(move |visit| visit.node.region == region)
    }

    fn iter_results(&self, visit: &EvaluatedNode) -> impl Iterator<Item = &GridPointResult> {
        visit.indices.iter().map(|&index| &self.results[index])
    }

    /// The feasible point of `visit` with the minimum validation loss.
    pub fn get_result(&self, visit: &EvaluatedNode) -> &GridPointResult {
        let by_loss = |a: &&GridPointResult, b: &&GridPointResult| {
            a.feasible_loss().total_cmp(&b.feasible_loss())
        };
        self.iter_results(visit).min_by(by_loss).expect("a node has a point")
    }

    /// The feasible point of `node` with the minimum `β`.
    pub fn get_densest_result(&self, node: Node) -> Option<&GridPointResult> {
        let feasible =
            self.iter_results(self.find_visit(node)?).filter(|result| !result.exceeds_limit);
        feasible.min_by(|a, b| a.regularization.beta.total_cmp(&b.regularization.beta))
    }

    fn get_loss(&self, visit: &EvaluatedNode) -> f64 {
        self.get_result(visit).feasible_loss()
    }

    pub fn find_best_loss(&self) -> f64 {
        find_min(self.results.iter().map(GridPointResult::feasible_loss))
    }

    /// Whether the best validation loss is clearly below the training loss of the strongest penalties.
    pub fn has_found_signal(&self) -> bool {
        self.find_best_loss() < (1.0 - MIN_SIGNAL) * self.find_max_training_loss()
    }

    fn find_max_training_loss(&self) -> f64 {
        find_max(self.results.iter().map(|result| result.training_loss))
    }

    fn find_negligible_loss(&self) -> f64 {
        self.negligible_fraction * self.find_max_training_loss()
    }

    pub fn is_better(&self, result: &GridPointResult, other: &GridPointResult) -> bool {
        let min_gain = (MIN_GAIN * result.validation_loss()).max(result.compute_loss_sem());
        result.feasible_loss() + min_gain + self.find_negligible_loss() < other.feasible_loss()
    }

    /// Whether a validation loss of `bound` would lower the best one by over the fraction `gain`.
    pub fn exceeds_min_gain(&self, bound: f64, gain: f64) -> bool {
        bound < (1.0 - gain) * self.find_best_loss() - self.find_negligible_loss()
    }

    /// The visit with the minimum validation loss.
    pub fn find_best<'v>(
        &self,
        visits: impl Iterator<Item = &'v EvaluatedNode>,
    ) -> Option<&'v EvaluatedNode> {
        visits.min_by(|a, b| self.get_loss(a).total_cmp(&self.get_loss(b)))
    }

    /// The best visit of the earliest batch that no visit of the region is better than.
    pub fn find_incumbent(&self, region: Region) -> Option<&EvaluatedNode> {
        let best = self.get_result(self.find_best(self.iter_region(region))?);
        let iter_undominated = || {
            self.iter_region(region).filter(|visit| !self.is_better(best, self.get_result(visit)))
        };
        let batch = iter_undominated().next()?.batch;
        self.find_best(iter_undominated().filter(|visit| visit.batch == batch))
    }

    /// The visit of the point that would be selected now.
    pub fn find_selected(&self, one_standard_error: bool) -> Option<&EvaluatedNode> {
        let index = select_point(&self.results, one_standard_error)?;
        self.visits.iter().find(|visit| visit.indices.contains(&index))
    }

    /// Whether a visit's score is within `error_count` standard errors of the best.
    pub fn has_score_within(&self, visit: &EvaluatedNode, error_count: f64) -> bool {
        select_point(&self.results, false).is_none_or(|index| {
            let best = &self.results[index];
            let score = find_max(self.iter_results(visit).map(GridPointResult::feasible_score));
            score >= best.mean_score() - error_count * best.compute_score_sem()
        })
    }

    /// The node of `region` with the largest integer index of `α`, which is its weakest penalty.
    pub fn find_line_end(&self, region: Region) -> Option<Node> {
        let nodes = self.iter_region(region).map(|visit| visit.node);
        let on_lattice = nodes.filter(|node| node.alpha_index.fract() == 0.0);
        on_lattice.max_by(|a, b| a.alpha_index.total_cmp(&b.alpha_index))
    }
}
