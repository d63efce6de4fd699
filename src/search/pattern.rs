//! The pattern search that chooses the grid points. docs/method.md states its steps.
//!
//! Invariant: each batch is a function of the results so far, which depend on the data alone.

use super::feature_limit::project_node;
use super::folds::Folds;
use super::history::{EvaluatedNode, SearchHistory};
use super::lattice::{Lattice, Node, Region};
use super::point::{GridPointResult, compute_mean};
use super::selection::{confirm_score, select_point};
use super::table::CvResultTable;
use super::validator::Validator;
use crate::error::Result;
use crate::fit::{GridRequest, Unit};
use crate::loss::SampleLoss;
use crate::penalty::Regularization;

/// Weaker penalties are tried if they could lower the best validation loss by this fraction.
const MIN_POTENTIAL_GAIN: f64 = 0.04;
/// The same threshold when the minimum training loss is assumed to be 0, which overestimates the
/// gain.
const MIN_OPTIMISTIC_GAIN: f64 = 0.1;
/// A smaller `β` is not tried once the validation loss is this many times the training loss.
const MAX_OVERFITTING: f64 = 1.3;
/// The steps around the selected point, once no incumbent moves.
const REFINEMENT_STEPS: [f64; 3] = [0.5, 0.25, 0.125];
/// Accuracies within this many standard errors of the best differ by chance.
const ACCURACY_TIE_STANDARD_ERRORS: f64 = 0.5;
/// A score this many standard errors below that of the constant model is not chance.
const BASELINE_STANDARD_ERRORS: f64 = 3.0;

pub struct PatternSearch<'s, 'a, 'f> {
    validator: &'s mut Validator<'a>,
    folds: &'s mut Folds<'f>,
    lattice: Lattice,
    history: SearchHistory,
}

impl<'s, 'a, 'f> PatternSearch<'s, 'a, 'f> {
    pub fn run(
        validator: &'s mut Validator<'a>,
        folds: &'s mut Folds<'f>,
    ) -> Result<CvResultTable> {
        validator.baseline = folds.compute_baseline()?;
        let lattice = Lattice::new(validator)?;
        let history = SearchHistory::new(validator.metadata.loss.is_regression());
        // A count of errors does not resolve the shortest step.
        let skipped_count = usize::from(validator.request.scoring.is_accuracy());
        let mut refinement_steps =
            REFINEMENT_STEPS[..REFINEMENT_STEPS.len() - skipped_count].iter().copied();
        let mut search = Self { validator, folds, lattice, history };
        let mut batch = search.retain_new(search.lattice.list_seeds());
        while !batch.is_empty() {
            search.evaluate_batch(batch)?;
            batch = search.propose_moves()?;
            while batch.is_empty()
                && let Some(step) = refinement_steps.next()
            {
                batch = search.propose_refinements(step);
            }
            if batch.is_empty() && search.confirm_selected()? {
                batch = search.propose_moves()?;
            }
        }
        search.into_table()
    }

    fn evaluate_batch(&mut self, nodes: Vec<Node>) -> Result<()> {
        let Self { validator, folds, lattice, history } = self;
        let batch = history.visits.last().map_or(0, |visit| visit.batch + 1);
        let mut points: Vec<Regularization> =
            history.results.iter().map(|result| result.regularization).collect();
        for node in nodes {
            let feasible = match validator.request.get_binding_limit() {
                Some(limit) => project_node(node, limit, lattice, validator)?,
                None => node,
            };
            let find_index = |regularization: Regularization| {
                points.iter().position(|&known| known == regularization).unwrap_or_else(|| {
                    points.push(regularization);
                    points.len() - 1
                })
            };
            let indices = lattice.list_points(feasible, validator)?.into_iter().map(find_index);
            history.visits.push(EvaluatedNode { node, batch, indices: indices.collect() });
        }
        for mut result in validator.score_points(folds, &points[history.results.len()..])? {
            if let Some(limit) = validator.request.max_features {
                result.set_feature_count(
                    validator.refits.count_features(result.regularization)?,
                    limit,
                );
            }
            history.results.push(result);
        }
        if let Some(best) = history.find_best(history.visits.iter()) {
            validator.tighten_tolerance(history.get_result(best));
        }
        Ok(())
    }

    fn retain_new(&self, nodes: Vec<Node>) -> Vec<Node> {
        let mut batch = Vec::new();
        for node in nodes {
            let is_known = batch.contains(&node) || self.history.find_visit(node).is_some();
            if !is_known && self.lattice.contains(node) {
                batch.push(node);
            }
        }
        batch
    }

    fn find_selected(&self) -> Option<&EvaluatedNode> {
        self.history.find_selected(self.validator.request.one_standard_error)
    }

    /// Confirms the score of the selected point. Returns whether it changed, so that inexact folds
    /// may have ended the search early.
    fn confirm_selected(&mut self) -> Result<bool> {
        let Self { validator, folds, history, .. } = self;
        let one_standard_error = validator.request.one_standard_error;
        let mut has_changed = false;
        while let Some(index) = select_point(&history.results, one_standard_error)
            && !history.results[index].is_confirmed
        {
            let result = &mut history.results[index];
            let score = result.mean_score();
            confirm_score(validator, Some(folds), result)?;
            has_changed |= result.mean_score() != score;
        }
        Ok(has_changed)
    }

    fn propose_moves(&mut self) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for region in self.lattice.regions.clone() {
            nodes.extend(match region.has_beta_index() {
                true => self.propose_sparse_moves(region),
                false => self.propose_line_moves(region)?,
            });
        }
        nodes.extend(self.propose_score_moves());
        let batch = self.retain_new(nodes);
        Ok(if batch.is_empty() { Vec::from_iter(self.propose_null_node()) } else { batch })
    }

    /// A node whose model is nearly constant, if the selected point scores clearly below the constant
    /// model. Columns that differ greatly in scale can overfit at every `α` of the lattice.
    fn propose_null_node(&self) -> Option<Node> {
        let selected = self.history.get_result(self.find_selected()?);
        let baseline = compute_mean(&self.validator.baseline.scores)?;
        let score = compute_mean(&selected.scores)?;
        let node = self.lattice.get_null_node()?;
        let is_worse = score + BASELINE_STANDARD_ERRORS * selected.compute_score_sem() < baseline;
        (is_worse && self.history.find_visit(node).is_none()).then_some(node)
    }

    /// For a region with an index of `β`: the incumbent's neighbours if it is the best so far, and
    /// otherwise a long step towards `β = 0` if a smaller `β` could be the best.
    fn propose_sparse_moves(&self, region: Region) -> Vec<Node> {
        let history = &self.history;
        let Some(incumbent) = history.find_incumbent(region) else { return Vec::new() };
        let Some(dense) = history.find_best(history.iter_region(Region::MinBeta)) else {
            return incumbent.node.list_neighbours(1.0);
        };
        let dense_result = history.get_result(dense);
        if history.is_better(history.get_result(incumbent), dense_result)
            && history.has_score_within(incumbent, 1.0)
        {
            return incumbent.node.list_neighbours(1.0);
        }
        let by_index = |a: &&EvaluatedNode, b: &&EvaluatedNode| {
            a.node.beta_index.total_cmp(&b.node.beta_index)
        };
        let last = history.iter_region(region).max_by(by_index).unwrap_or(incumbent);
        // Sparsity gains only by overfitting less, and a smaller β overfits more.
        let result = history.get_result(last);
        let overfitting = result.validation_loss() / result.training_loss;
        let could_be_best = overfitting < MAX_OVERFITTING
            && history
                .exceeds_min_gain(overfitting * dense_result.training_loss, MIN_POTENTIAL_GAIN);
        // It may also be worse only because the ridge line has reached a smaller α.
        let ridge_node = Node { alpha_index: last.node.alpha_index, ..dense.node };
        let has_stale_alpha = last.node.alpha_index < dense.node.alpha_index
            && history.get_densest_result(ridge_node).is_some_and(|ridge| {
                !history.is_better(ridge, result) && history.is_better(dense_result, ridge)
            });
        let is_biased = self.validator.metadata.loss.is_regression()
            && self.is_loss_mostly_bias(last, dense_result, ridge_node);
        let needs_sparse_model = self.validator.request.one_standard_error
            && self.find_selected().is_some_and(|visit| visit.node.region != region);
        let alpha_index = last.node.alpha_index.max(dense.node.alpha_index);
        let jump = Node { alpha_index, ..last.node.offset_by(0.0, 2.0) };
        Vec::from_iter(
            [could_be_best, has_stale_alpha, is_biased, needs_sparse_model]
                .contains(&true)
                .then_some(jump),
        )
    }

    /// In a regression with little noise, the loss at `last` is mostly the bias of the penalties,
    /// however much it overfits. Weaker penalties then keep halving the loss, in its region or from
    /// `ridge_node` to `best_ridge`.
    fn is_loss_mostly_bias(
        &self,
        last: &EvaluatedNode,
        best_ridge: &GridPointResult,
        ridge_node: Node,
    ) -> bool {
        let history = &self.history;
        let result = history.get_result(last);
        let would_be_best = |visit: &EvaluatedNode| {
            let earlier = history.get_result(visit);
            let extrapolated = result.validation_loss().powi(2) / earlier.validation_loss();
            has_halved(result, earlier)
                && history.exceeds_min_gain(extrapolated, MIN_POTENTIAL_GAIN)
        };
        history.iter_region(last.node.region).any(would_be_best)
            || history
                .get_densest_result(ridge_node)
                .is_some_and(|ridge| has_halved(best_ridge, ridge))
    }

    /// For a region with only an index of `α`: a step beyond either end, if it could gain.
    fn propose_line_moves(&mut self, region: Region) -> Result<Vec<Node>> {
        let history = &self.history;
        let integer_visits =
            history.iter_region(region).filter(|visit| visit.node.alpha_index.fract() == 0.0);
        let best =
            history.find_best(integer_visits).filter(|visit| history.has_score_within(visit, 1.0));
        let mut nodes = Vec::from_iter(best.map(|visit| visit.node.offset_by(-1.0, 0.0)));
        if let Some(last) = history.find_line_end(region)
            && self.lattice.contains(last.offset_by(1.0, 0.0))
            && self.can_improve_beyond(last)?
        {
            nodes.push(last.offset_by(1.0, 0.0));
        }
        Ok(nodes)
    }

    /// Whether weaker penalties than those of `node`, at the end of a line, could give a better
    /// model.
    ///
    /// A constant loss is inconclusive: if columns differ in scale or are nearly collinear, it
    /// stays constant over many orders of magnitude. But the generalization gap grows as the
    /// penalty decreases, so at any weaker point
    ///
    /// ```text
    /// validation loss ≥ validation loss here − (training loss here − minimum training loss)
    /// ```
    fn can_improve_beyond(&mut self, node: Node) -> Result<bool> {
        let history = &self.history;
        let ends = [node, node.offset_by(-1.0, 0.0)].map(|node| history.get_densest_result(node));
        let [Some(last), Some(previous)] = ends else { return Ok(false) };
        // Until some signal is found, a rising loss may only mean that noise columns of high variance
        // enter first.
        let is_worse = history.has_found_signal()
            && last.validation_loss() > (1.0 + MIN_POTENTIAL_GAIN) * history.find_best_loss();
        let generalization_gap = last.validation_loss() - last.training_loss;
        if last.regularization == previous.regularization || is_worse {
            return Ok(false);
        }
        // The bound does not hold while a model that interpolates its training rows still halves
        // its validation loss in one step.
        if has_halved(last, previous) && history.is_better(last, previous) {
            return Ok(true);
        }
        if !history.exceeds_min_gain(generalization_gap, MIN_OPTIMISTIC_GAIN) {
            return Ok(false);
        }
        // An estimate of the minimum costs a fit on the full data, unless it can start from the
        // selected model. While the training loss decreases, a step is cheaper.
        let selected = self.find_selected().map(|visit| history.get_result(visit));
        let nearby_result = selected.filter(|result| {
            result.training_loss <= (1.0 + MIN_OPTIMISTIC_GAIN) * last.training_loss
        });
        let is_descending =
            last.training_loss < (1.0 - MIN_POTENTIAL_GAIN) * previous.training_loss;
        if is_descending && (nearby_result.is_none() || history.is_better(last, previous)) {
            return Ok(true);
        }
        let start = nearby_result.unwrap_or(last).clone();
        let beta =
            if matches!(node.region, Region::Ratio(_)) { 0.0 } else { last.regularization.beta };
        let target = Regularization { alpha: self.lattice.min_alpha(), beta };
        let tol = self.validator.tolerance.absolute_gap;
        let allows_gain = |min_loss: f64| {
            history.exceeds_min_gain(generalization_gap + min_loss, MIN_POTENTIAL_GAIN)
        };
        self.validator.refits.estimate_min_loss(&start, target, tol, allows_gain).map(allows_gain)
    }

    /// The neighbours of the selected point, if minimizing the validation loss does not reach it:
    /// `one_standard_error` prefers a sparser model, or the point with the minimum loss has a
    /// significantly worse score.
    fn propose_score_moves(&self) -> Vec<Node> {
        let history = &self.history;
        let follows_loss = !self.validator.request.one_standard_error
            && history
                .find_best(history.visits.iter())
                .is_some_and(|visit| history.has_score_within(visit, 1.0));
        let selected = self.find_selected().filter(|_| !follows_loss);
        selected.map_or(Vec::new(), |visit| visit.node.list_neighbours(1.0))
    }

    fn is_two_dimensional(&self) -> bool {
        self.lattice.regions.contains(&Region::Sparse)
    }

    /// A shorter step on each side of the selected point: along a line or, for the sparsest model
    /// within a standard error, along `β`.
    fn propose_refinements(&self, step: f64) -> Vec<Node> {
        let nodes = match self.find_selected().map(|visit| visit.node) {
            Some(node) if !self.is_two_dimensional() => {
                [node.list_neighbours(step), self.list_tied_midpoints(node, step)].concat()
            }
            Some(node) if self.validator.request.one_standard_error => {
                vec![node.offset_by(0.0, -step), node.offset_by(0.0, step)]
            }
            _ => Vec::new(),
        };
        self.retain_new(nodes)
    }

    /// For the first refinement: the midpoints before the stronger penalties whose score ties with
    /// that of `selected`. Otherwise chance would decide which part of the line is refined.
    fn list_tied_midpoints(&self, selected: Node, step: f64) -> Vec<Node> {
        let applies =
            step == REFINEMENT_STEPS[0] && self.validator.request.scoring.is_count_based();
        let tied = self.history.iter_region(selected.region).filter(|visit| {
            applies
                && visit.node.alpha_index < selected.alpha_index
                && self.history.has_score_within(visit, ACCURACY_TIE_STANDARD_ERRORS)
        });
        tied.map(|visit| visit.node.offset_by(-step, 0.0)).collect()
    }

    /// The visits that form the grid. On few rows, the maximum of many accuracies often belongs to
    /// a worse model. So a point is excluded if its accuracy is higher only by chance than that of
    /// a point with a lower validation loss.
    fn list_retained_visits(&self) -> Vec<&EvaluatedNode> {
        let Self { validator, history, .. } = self;
        let is_noisy = validator.request.scoring.is_accuracy()
            && self.is_two_dimensional()
            && !validator.request.one_standard_error;
        let tied = history.visits.iter().filter(|visit| {
            is_noisy && history.has_score_within(visit, ACCURACY_TIE_STANDARD_ERRORS)
        });
        let get_score = |visit: &EvaluatedNode| history.get_result(visit).feasible_score();
        let max_score = history.find_best(tied).map_or(f64::INFINITY, get_score);
        history.visits.iter().filter(|visit| get_score(visit) <= max_score).collect()
    }

    /// Whether the validation loss is still decreasing at the weakest penalty of some line.
    fn is_truncated(&self) -> bool {
        let history = &self.history;
        let ends = self.lattice.regions.iter().filter_map(|&region| history.find_line_end(region));
        ends.filter(|node| !self.lattice.contains(node.offset_by(1.0, 0.0))).any(|node| {
            match [node, node.offset_by(-1.0, 0.0)].map(|node| history.get_densest_result(node)) {
                [Some(last), Some(previous)] => {
                    last.validation_loss() == history.find_best_loss()
                        && history.is_better(last, previous)
                }
                _ => false,
            }
        })
    }

    /// The results in order of decreasing penalties: a rectangular grid if an axis was given, and
    /// otherwise one grid row per point.
    fn into_table(self) -> Result<CvResultTable> {
        let results = &self.history.results;
        let region = self.lattice.regions[0];
        let mut visits = self.list_retained_visits();
        visits.sort_by(|a, b| {
            let [a, b] = [a, b].map(|visit| results[visit.indices[0]].regularization);
            b.beta.total_cmp(&a.beta).then(b.alpha.total_cmp(&a.alpha))
        });
        visits.dedup_by(|a, b| a.indices == b.indices);
        let rows: Vec<Vec<usize>> = match region {
            Region::GivenBetas => (0..visits[0].indices.len())
                .map(|row| visits.iter().map(|visit| visit.indices[row]).collect())
                .collect(),
            _ => visits.iter().map(|visit| visit.indices.clone()).collect(),
        };
        let list_alphas = |row: &Vec<usize>| {
            row.iter().map(|&index| results[index].regularization.alpha).collect()
        };
        let grid = self.validator.resolve_grid(&GridRequest {
            betas: rows.iter().map(|row| results[row[0]].regularization.beta).collect(),
            beta_unit: Unit::Absolute,
            alphas: rows.iter().map(list_alphas).collect(),
            alpha_unit: Unit::Absolute,
            // Computing β_max and α_max takes a pass per class. They are needed only to check the
            // ends of a given axis.
            reports_maxima: matches!(region, Region::GivenBetas | Region::GivenAlphas),
        })?;
        let results = rows.concat().into_iter().map(|index| results[index].clone()).collect();
        Ok(CvResultTable { grid, results, is_truncated: self.is_truncated() })
    }
}

fn has_halved(result: &GridPointResult, earlier: &GridPointResult) -> bool {
    2.0 * result.validation_loss() < earlier.validation_loss()
}
