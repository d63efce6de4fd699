//! The intercepts of the joint problem, and the equality constraints that they impose on its duals.
//!
//! Treat `s·θ` of a pair as a network flow from the sample's true class to the other class. The
//! constraints are flow conservation at each class:
//!
//! ```text
//! excess_k = outflow_k − inflow_k = 0
//! ```
//!
//! At the optimal duals for given scores, `−excess` is the gradient of the loss in the intercepts.
//! Invariant: [`Flows::project_duals`] keeps every dual within its bounds.

use std::ops::ControlFlow;

use faer::linalg::solvers::Solve;
use faer::{Col, Mat};

use super::Samples;
use crate::linalg::line_search::{Bracket, find_stationary_length};
use crate::linalg::newton::{NewtonProblem, Termination, run_newton};
use crate::linalg::vector::find_min;
use crate::linalg::vector::{SUM_ERROR, add_scaled, clip, sum, update};
use crate::loss::SampleLoss;
use crate::matrix::Pairs;

const MAX_NEWTON_ITERATIONS: usize = 200;
/// The ridge on the Hessian of a Newton step, relative to the maximum excess.
const NEWTON_DAMPING: f64 = 0.1;
/// The same for a step of the dual projection.
const PROJECTION_DAMPING: f64 = 1e-6;
/// A line search stops at this fraction of its initial slope.
const LINE_SEARCH_TOLERANCE: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct Flows {
    n_classes: usize,
    /// `true_class·K + other_class` for each pair.
    edges: Vec<u32>,
}

impl Flows {
    pub fn new(pairs: &Pairs, rows: &[u32]) -> Self {
        let parts = rows.iter().map(|&row| pairs.split_pair(row));
        let edges =
            parts.map(|pair| pair.true_class * pairs.n_classes as u32 + pair.other_class).collect();
        Self { n_classes: pairs.n_classes, edges }
    }

    /// `Σ s·term(i)` on each edge, by Kahan summation.
    fn sum_by_edge(&self, samples: &Samples, term: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sums = vec![[0.0; 2]; self.n_classes.pow(2)];
        for (i, (&edge, s)) in self.edges.iter().zip(&samples.weights).enumerate() {
            let [total, compensation] = sums[edge as usize];
            let addend = s * term(i) - compensation;
            sums[edge as usize] = [total + addend, ((total + addend) - total) - addend];
        }
        sums.into_iter().map(|[total, _]| total).collect()
    }

    /// Each class's excess, and a bound on its rounding error.
    fn compute_excess(&self, flows: &[f64]) -> (Vec<f64>, f64) {
        let n_classes = self.n_classes;
        let compute_net_outflow = |k: usize| {
            (0..n_classes).map(|l| flows[k * n_classes + l] - flows[l * n_classes + k]).sum()
        };
        (
            (0..n_classes).map(compute_net_outflow).collect(),
            SUM_ERROR * sum([flows], |[flow]| flow) / n_classes as f64,
        )
    }

    /// `potentials[true_class] − potentials[other_class]` for each pair.
    fn compute_pair_differences(&self, potentials: &[f64]) -> Vec<f64> {
        let by_edge: Vec<f64> =
            potentials.iter().flat_map(|a| potentials.iter().map(move |b| a - b)).collect();
        self.edges.iter().map(|&edge| by_edge[edge as usize]).collect()
    }

    /// Solves `(L + damping)·potentials = excess`, where `L` is the graph Laplacian for the
    /// `edge_weights`.
    fn solve_laplacian(&self, edge_weights: &[f64], excess: &[f64], damping: f64) -> Vec<f64> {
        let n_classes = self.n_classes;
        let get_symmetric_weight =
            |k: usize, l: usize| edge_weights[k * n_classes + l] + edge_weights[l * n_classes + k];
        // The Laplacian is singular, and the damping alone may be lost to rounding.
        let get_diagonal = |k: usize| {
            damping
                + (0..n_classes).map(|l| get_symmetric_weight(k, l)).sum::<f64>() * (1.0 + 1e-12)
        };
        let laplacian = Mat::from_fn(n_classes, n_classes, |k, l| {
            if k == l { get_diagonal(k) } else { -get_symmetric_weight(k, l) }
        });
        match laplacian.llt(faer::Side::Lower) {
            Ok(factor) => {
                factor.solve(Col::from_fn(n_classes, |k| excess[k])).iter().copied().collect()
            }
            Err(_) => vec![0.0; n_classes],
        }
    }

    /// Updates `scores` to the optimal intercepts, and returns the change in each intercept.
    pub fn fit_intercepts(&self, samples: &Samples, scores: &mut [f64]) -> Vec<f64> {
        let mut problem = InterceptProblem {
            flows: self,
            samples,
            initial_scores: scores.to_vec(),
            scores,
            changes: vec![0.0; self.n_classes],
        };
        run_newton(&mut problem, MAX_NEWTON_ITERATIONS);
        problem.changes
    }

    /// Moves `duals` until flow is conserved at every class.
    pub fn project_duals(&self, samples: &Samples, duals: &mut [f64]) {
        let loss = samples.loss;
        // Moving a free dual increases the gap only to second order, so those move first.
        for _ in 0..2 {
            let (excess, tolerance) = self.compute_excess(&self.sum_by_edge(samples, |i| duals[i]));
            if compute_max_abs(&excess) <= tolerance {
                return;
            }
            let slacks = self.sum_by_edge(samples, |i| loss.compute_dual_slack(1.0, duals[i]));
            let damping = PROJECTION_DAMPING * compute_max_abs(&excess);
            let differences =
                self.compute_pair_differences(&self.solve_laplacian(&slacks, &excess, damping));
            for (u, difference) in duals.iter_mut().zip(differences) {
                *u = loss.clip_dual(
                    1.0,
                    *u - loss.compute_dual_slack(1.0, *u) * clip(difference, -1.0, 1.0),
                );
            }
        }
        // Any excess that remains is removed by scaling down the flows that carry it.
        let flows = self.sum_by_edge(samples, |i| duals[i]);
        let circulation = self.extract_circulation(flows.clone());
        for (u, &edge) in duals.iter_mut().zip(&self.edges).filter(|(u, _)| **u > 0.0) {
            *u *= (circulation[edge as usize] / flows[edge as usize]).min(1.0);
        }
    }

    /// The circulation that remains of `flows` after removing paths from classes with positive
    /// excess to classes with negative excess.
    fn extract_circulation(&self, mut flows: Vec<f64>) -> Vec<f64> {
        let n_classes = self.n_classes;
        let (mut excess, tolerance) = self.compute_excess(&flows);
        for source in 0..n_classes {
            while excess[source] > tolerance {
                let Some(path) = self.find_path_to_sink(source, &flows, &excess) else { break };
                let sink = path[0] % n_classes;
                let bottleneck = find_min(path.iter().map(|&edge| flows[edge]));
                let amount = bottleneck.min(excess[source]).min(-excess[sink]);
                path.iter().for_each(|&edge| flows[edge] -= amount);
                excess[source] -= amount;
                excess[sink] += amount;
            }
        }
        flows
    }

    /// The edges, in reverse order, of a shortest path of positive flow from `source` to a class
    /// with negative excess.
    fn find_path_to_sink(
        &self,
        source: usize,
        flows: &[f64],
        excess: &[f64],
    ) -> Option<Vec<usize>> {
        let n_classes = self.n_classes;
        let mut parent_edges = vec![None; n_classes];
        let mut queue = std::collections::VecDeque::from([source]);
        while let Some(from) = queue.pop_front() {
            if excess[from] < 0.0 {
                return Some(
                    std::iter::successors(parent_edges[from], |edge| {
                        parent_edges[edge / n_classes]
                    })
                    .collect(),
                );
            }
            for to in
                (0..n_classes).filter(|&to| to != source && flows[from * n_classes + to] > 0.0)
            {
                if parent_edges[to].is_none() {
                    parent_edges[to] = Some(from * n_classes + to);
                    queue.push_back(to);
                }
            }
        }
        None
    }
}

/// The loss as a function of the intercepts, with the current iterate `changes`.
struct InterceptProblem<'a> {
    flows: &'a Flows,
    samples: &'a Samples,
    initial_scores: Vec<f64>,
    scores: &'a mut [f64],
    changes: Vec<f64>,
}

impl NewtonProblem for InterceptProblem<'_> {
    type Direction = Vec<f64>;

    fn compute_direction(&mut self) -> ControlFlow<Termination, Vec<f64>> {
        let Self { flows, samples, .. } = *self;
        let duals = samples.compute_optimal_duals(self.scores, 0.0);
        let (excess, tolerance) = flows.compute_excess(&flows.sum_by_edge(samples, |i| duals[i]));
        let max_excess = compute_max_abs(&excess);
        if max_excess <= tolerance {
            return ControlFlow::Break(Termination::Converged);
        }
        let curvatures =
            flows.sum_by_edge(samples, |i| samples.loss.compute_curvature(1.0, duals[i]));
        ControlFlow::Continue(flows.solve_laplacian(
            &curvatures,
            &excess,
            NEWTON_DAMPING * max_excess,
        ))
    }

    fn take_step(&mut self, direction: Vec<f64>) -> ControlFlow<Termination> {
        let Self { flows, samples, .. } = *self;
        let loss = samples.loss;
        let score_changes = flows.compute_pair_differences(&direction);
        let inputs = [&self.scores[..], &score_changes, &samples.weights];
        let compute_slope = |length: f64| {
            let compute_dual = move |z, d| loss.compute_optimal_dual(1.0, z + length * d);
            (
                sum(inputs, move |[z, d, s]| s * d * compute_dual(z, d)),
                sum(inputs, move |[z, d, s]| {
                    -s * d * d * loss.compute_curvature(1.0, compute_dual(z, d))
                }),
            )
        };
        let initial_slope = compute_slope(0.0).0.abs();
        // With a rare class, the slope is also small far beyond the minimizer.
        let bracket = Bracket::Doubling;
        let length =
            find_stationary_length(&compute_slope, initial_slope, LINE_SEARCH_TOLERANCE, bracket);
        add_scaled(&mut self.changes, length, &direction);
        let mean = sum([&self.changes], |[change]| change) / flows.n_classes as f64;
        self.changes.iter_mut().for_each(|change| *change -= mean);
        // Recompute from the initial scores, so that long steps that cancel leave no rounding
        // error.
        update(
            self.scores,
            [&self.initial_scores, &flows.compute_pair_differences(&self.changes)],
            |_, [z, d]| z + d,
        );
        if length * compute_max_abs(&score_changes) <= 4.0 * f64::EPSILON {
            return ControlFlow::Break(Termination::Stalled);
        }
        ControlFlow::Continue(())
    }
}

fn compute_max_abs(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |max, value| value.abs().max(max))
}
