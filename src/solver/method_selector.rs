//! Selects the method that runs next within a block solver. None is fastest on every block:
//!
//! | method | is fastest when | because |
//! |---|---|---|
//! | dual coordinate descent | `α` is large, or free samples are fewer than features (text) | a few cheap epochs suffice |
//! | proximal Newton, Gram matrix | features are few (tall data), or the support is | two exact steps, whatever the conditioning |
//! | proximal Newton, conjugate gradients | features are many, but fewer than free samples | the dual is ill conditioned |
//! | dual Newton | samples are few (wide data) | two exact steps, whatever the scaling |
//! | proximal Newton, coordinate descent | `α = 0` for the squared hinge, and features are many | the dual has no curvature to use, and the support is small |
//! | augmented Lagrangian | the start is cold or `γ` is small, and columns are badly scaled | it smooths the loss until enough samples have curvature for Newton steps |
//!
//! Each method's work is estimated from shape and density, and multiplied by its cost ratio: actual
//! over estimated work in its last run. The cheapest runs until it has spent more than the second
//! cheapest would cost.
//! Invariant: costs count work and never read a clock, so results do not depend on system load.

use crate::duality::Iterate;
use crate::linalg::quadratic::estimate_cholesky_work;
use crate::linalg::vector::sum;
use crate::loss::SampleLoss;
use crate::matrix::{Block, ColumnGram, RowGram};
use crate::settings::{AMORTIZATION_MODELS, MAX_GRAM_SIZE};

/// From a cold start, dual coordinate descent costs this multiple of its estimate.
const COLD_START_COST_RATIO: f64 = 33.3;
/// The maximum cost ratio of a method that did not run on the previous model.
const MAX_COST_RATIO: f64 = 33.3;
/// A method is replaced once it has spent this multiple of the expected cost of the next cheapest.
const SWITCH_COST_RATIO: f64 = 1.5;
/// A Newton method's cost ratio is raised to this power for each model on which it does not run.
/// The ratio thus tends to 1, and the method is tried again.
const COST_RATIO_DECAY: f64 = 0.85;
/// The fraction of a Gram matrix's terms that change between consecutive models.
const GRAM_UPDATE_FRACTION: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    DualCd,
    NewtonGram,
    NewtonCg,
    DualNewton,
    NewtonCd,
    AugmentedLagrangian,
}

pub const METHODS: [Method; 6] = [
    Method::DualCd,
    Method::NewtonGram,
    Method::NewtonCg,
    Method::DualNewton,
    Method::NewtonCd,
    Method::AugmentedLagrangian,
];

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::DualCd => "dual_cd",
            Self::NewtonGram => "newton_gram",
            Self::NewtonCg => "newton_cg",
            Self::DualNewton => "dual_newton",
            Self::NewtonCd => "newton_cd",
            Self::AugmentedLagrangian => "augmented_lagrangian",
        }
    }

    /// The factor on the method's estimated work when a small `α` makes the dual ill conditioned.
    fn get_ill_conditioning_factor(self) -> f64 {
        match self {
            Self::DualCd | Self::DualNewton => 1e3,
            Self::NewtonCg => 30.0,
            Self::NewtonGram | Self::NewtonCd | Self::AugmentedLagrangian => 1.0,
        }
    }

    pub fn is_dual(self) -> bool {
        matches!(self, Self::DualCd | Self::DualNewton)
    }
}

#[derive(Clone, Copy)]
struct MethodCost {
    /// Actual divided by estimated work in the method's last run.
    cost_ratio: f64,
    /// The estimated work for the current model.
    estimated_work: f64,
    /// The work of building its Gram matrix, or 0 once that exists.
    setup_work: f64,
    /// The work spent on the current model, excluding `setup_work`.
    spent_work: f64,
    /// Whether it is excluded for the current model.
    is_stalled: bool,
}

impl MethodCost {
    fn estimate_total_work(&self) -> f64 {
        let expected =
            self.cost_ratio * self.estimated_work + self.setup_work / AMORTIZATION_MODELS as f64;
        if self.is_stalled { f64::INFINITY } else { expected.max(self.spent_work) }
    }
}

pub struct MethodSelector {
    costs: [MethodCost; 6],
    /// The only method to use, if the caller requested one.
    forced: Option<Method>,
    current: Option<Method>,
    /// The method that runs first on the next model, regardless of its estimate.
    initial: Option<Method>,
    /// The method that runs whenever its estimated work is finite.
    preferred: Option<Method>,
}

impl MethodSelector {
    pub fn new(forced: Option<Method>) -> Self {
        let cost = MethodCost {
            cost_ratio: 1.0,
            estimated_work: 0.0,
            setup_work: 0.0,
            spent_work: 0.0,
            is_stalled: false,
        };
        Self { costs: [cost; 6], forced, current: None, initial: None, preferred: None }
    }

    /// The estimates assume a warm start. From a cold start dual coordinate descent takes far
    /// longer, and a loss with a linear part has curvature on no sample yet.
    pub fn configure_cold_start(&mut self, has_linear_part: bool) {
        self.costs[Method::DualCd as usize].cost_ratio = COLD_START_COST_RATIO;
        self.initial = has_linear_part.then_some(Method::AugmentedLagrangian);
    }

    pub fn set_preferred(&mut self, method: Method) {
        self.preferred = Some(method);
    }

    /// Estimates each method's work for a new model. `iterate` must have current scores, and
    /// `has_gram` tells whether a method's Gram matrix exists.
    pub fn begin_model(
        &mut self,
        iterate: &Iterate,
        primal_only: bool,
        has_gram: impl Fn(Method) -> bool,
    ) {
        let cost_model = CostModel::from_iterate(iterate);
        let loss = iterate.reduced.samples.loss;
        let dataset = iterate.reduced.dataset;
        let is_ill_conditioned = dataset.has_ill_conditioned_dual(
            loss,
            iterate.coefs.len(),
            iterate.regularization.alpha,
        );
        for (method, cost) in METHODS.into_iter().zip(&mut self.costs) {
            let setup_work =
                if has_gram(method) { 0.0 } else { cost_model.estimate_setup_work(method) };
            let is_applicable = match method {
                Method::NewtonGram => true,
                Method::NewtonCd => primal_only,
                Method::AugmentedLagrangian => !primal_only && loss.with_smoothing(0.0).is_some(),
                _ => !primal_only,
            };
            let mut estimated_work =
                if is_applicable { cost_model.estimate_work(method) + 1.0 } else { f64::INFINITY };
            if is_ill_conditioned {
                estimated_work *= method.get_ill_conditioning_factor();
            }
            *cost = MethodCost {
                estimated_work,
                setup_work,
                spent_work: 0.0,
                is_stalled: false,
                ..*cost
            };
        }
        self.current = None;
    }

    /// Returns the method to run, and the work that it may spend before the next selection.
    pub fn select_method(&mut self) -> (Method, f64) {
        if let Some(method) = self.forced.or(self.initial) {
            return (method, f64::INFINITY);
        }
        let expected_total = |method: Method| self.costs[method as usize].estimate_total_work();
        if let Some(method) = self.preferred.filter(|&method| expected_total(method).is_finite()) {
            self.current = Some(method);
            return (method, f64::INFINITY);
        }
        let cheapest_except = |excluded: Option<Method>| {
            let methods = METHODS.into_iter().filter(|&method| Some(method) != excluded);
            methods
                .min_by(|&a, &b| expected_total(a).total_cmp(&expected_total(b)))
                .unwrap_or(Method::DualCd)
        };
        let remaining_work = |method: Method| {
            let cost = &self.costs[method as usize];
            if cost.is_stalled {
                0.0
            } else {
                SWITCH_COST_RATIO * expected_total(cheapest_except(Some(method))) - cost.spent_work
            }
        };
        let method = self
            .current
            .filter(|&method| remaining_work(method) > 0.0)
            .unwrap_or(cheapest_except(None));
        let work_limit = remaining_work(method);
        self.current = Some(method);
        (method, work_limit)
    }

    /// Records the work of a run, and whether it made progress.
    pub fn record_run(&mut self, method: Method, work: f64, has_progressed: bool) {
        self.initial = None;
        let cost = &mut self.costs[method as usize];
        cost.spent_work += (work - std::mem::take(&mut cost.setup_work)).max(0.0);
        // The augmented Lagrangian only finds a starting point, so a second run would undo the
        // progress of other methods.
        cost.is_stalled = !has_progressed || method == Method::AugmentedLagrangian;
        if method == Method::AugmentedLagrangian {
            for newton in [Method::NewtonGram, Method::NewtonCg] {
                let cost = &mut self.costs[newton as usize];
                cost.spent_work = 0.0;
                cost.setup_work = 0.0;
                cost.is_stalled = false;
            }
        }
    }

    /// Updates the cost ratios from the model just finished.
    pub fn end_model(&mut self) {
        for (method, cost) in METHODS.into_iter().zip(&mut self.costs) {
            let ratio = cost.spent_work / cost.estimated_work;
            let has_run = cost.spent_work > 0.0;
            cost.cost_ratio = if has_run && self.current == Some(method) {
                ratio
            } else if has_run {
                // It was replaced before it finished, so it would have cost more.
                cost.cost_ratio.max(2.0 * ratio)
            } else if method == Method::DualCd {
                // Dual coordinate descent only gets slower as α falls.
                cost.cost_ratio
            } else {
                cost.cost_ratio.min(MAX_COST_RATIO).powf(COST_RATIO_DECAY)
            };
        }
    }
}

/// The inputs of the work estimates. The unit of work is one read of a sparse entry.
struct CostModel<'a> {
    block: &'a Block,
    /// The numbers of active samples, of free samples, and of coefficients that are not 0.
    n_active: f64,
    n_free: f64,
    support_size: f64,
    /// Whether every coefficient will be non-zero, although a cold start has none.
    is_ridge: bool,
    /// Whether the model is sparse, and its columns can be copied out of the block.
    may_copy_support: bool,
}

impl<'a> CostModel<'a> {
    fn from_iterate(iterate: &'a Iterate) -> Self {
        Self {
            block: &iterate.reduced.block,
            n_active: iterate.active.rows.len() as f64,
            n_free: iterate.active.samples.find_free_indices(&iterate.compute_optimal_duals()).len()
                as f64,
            support_size: sum([&iterate.coefs], |[w]| f64::from(w != 0.0)),
            is_ridge: iterate.regularization.beta == 0.0,
            may_copy_support: iterate.regularization.beta > 0.0
                && !iterate.reduced.dataset.is_joint(),
        }
    }

    /// The work for one warm-started model, assuming fast convergence.
    fn estimate_work(&self, method: Method) -> f64 {
        let Self { block, n_active, n_free, support_size, .. } = *self;
        let n_rows = block.n_rows() as f64;
        let n_columns = block.n_columns() as f64;
        let pass_work = n_active * block.estimate_work(1) as f64;
        let gap_work = 2.0 * pass_work + 3.0 * n_rows + 6.0 * (n_active + n_columns);
        let two_steps_work =
            |size: f64| 2.0 * (gap_work + 1.5 * estimate_cholesky_work(size) + 6.0 * size * size);
        match method {
            Method::DualCd => gap_work + 3.0 * (2.0 * pass_work + 20.0 * n_active),
            Method::NewtonCg => {
                // The Hessian becomes singular as the support size approaches the number of free
                // samples.
                let support_size = if self.is_ridge && n_rows <= MAX_GRAM_SIZE as f64 {
                    n_columns
                } else {
                    support_size
                };
                let n_products =
                    8.0 * (1.0 + (3.0 * support_size / (n_free + 1.0)).min(10.0).powi(2));
                2.0 * gap_work + n_products * (2.0 * pass_work + 5.0 * n_columns)
            }
            Method::AugmentedLagrangian => {
                let newton = if n_columns <= MAX_GRAM_SIZE as f64 {
                    Method::NewtonGram
                } else {
                    Method::NewtonCg
                };
                10.0 * Self { n_active: n_rows, ..*self }.estimate_work(newton)
            }
            Method::NewtonCd => 2.0 * gap_work + 30.0 * pass_work,
            Method::NewtonGram if n_columns <= MAX_GRAM_SIZE as f64 => {
                two_steps_work(support_size)
                    + GRAM_UPDATE_FRACTION * n_free * RowGram::estimate_work_per_row(block)
            }
            // The support may grow, and its Gram matrix is rebuilt for every step.
            Method::NewtonGram if self.may_copy_support && support_size < MAX_GRAM_SIZE as f64 => {
                two_steps_work(1.5 * support_size)
                    + 2.0 * n_free * RowGram::estimate_work_per_row(block)
            }
            Method::DualNewton if n_rows <= MAX_GRAM_SIZE as f64 => {
                two_steps_work(n_free.max(0.7 * n_active))
                    + GRAM_UPDATE_FRACTION
                        * support_size
                        * ColumnGram::estimate_work_per_column(block)
            }
            Method::NewtonGram | Method::DualNewton => f64::INFINITY,
        }
    }

    /// The work of building the method's Gram matrix.
    fn estimate_setup_work(&self, method: Method) -> f64 {
        let block = self.block;
        let n_rows = self.block.n_rows();
        match method {
            Method::NewtonGram if block.n_columns() <= MAX_GRAM_SIZE => {
                self.n_free * RowGram::estimate_work_per_row(block)
                    + (block.n_columns() as f64).powi(2)
            }
            Method::DualNewton => {
                self.support_size * ColumnGram::estimate_work_per_column(block)
                    + (n_rows as f64).powi(2)
                    + 12.0 * block.estimate_work(n_rows) as f64
            }
            _ => 0.0,
        }
    }
}
