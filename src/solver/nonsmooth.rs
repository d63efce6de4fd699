//! A loss that is not smooth: the inner solvers take [smoothed steps](super::smoothing), and the
//! coefficients that smoothing leaves near 0 are pruned.

use super::criteria::StoppingCriteria;
use super::methods::MIN_POLISHING_GAP;
use super::proximal_point::ProximalPoint;
use super::smoothing::{FORCING_TERM, SmoothedSolver, take_smoothed_steps};
use super::start::InitialPoint;
use crate::duality::Iterate;
use crate::error::Result;
use crate::linalg::vector::{SUM_ERROR, update};
use crate::loss::SampleLoss;

/// The initial smoothing width. A smaller one needs fewer but worse conditioned steps.
const INITIAL_WIDTH: f64 = 0.05;
/// A step is slow if it leaves more than this fraction of the gap.
const SLOW_STEP_GAP_RATIO: f64 = 0.3;
/// The maximum number of iterations for one step.
const MAX_STEP_ITERATIONS: usize = 200;

/// A coefficient may be an artefact of smoothing if it changes the scores by less than these
/// multiples of the tolerance. They are tried in order.
const PRUNING_THRESHOLDS: [f64; 3] = [1e2, 1e-1, 1e-4];

impl ProximalPoint {
    /// Starts from `start`, or else continues with the current model. Returns the iterations.
    pub fn solve(
        &mut self,
        iterate: &mut Iterate,
        start: Option<InitialPoint>,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        if iterate.reduced.samples.loss.is_smooth() {
            return self.solve_smooth(iterate, start, criteria, false);
        }
        let best_gap = if start.is_some() { INITIAL_WIDTH } else { iterate.gap.min(INITIAL_WIDTH) };
        let mut steps = InexactSteps { solver: self, start, best_gap, has_reached_limit: false };
        let center = iterate.duals.clone();
        let iterations = take_smoothed_steps(iterate, &mut steps, INITIAL_WIDTH, center, criteria)?;
        prune_negligible_coefs(iterate, criteria.tol);
        Ok(iterations)
    }
}

/// Solves each step to a fraction of the best gap so far.
struct InexactSteps<'a, 'b> {
    solver: &'a mut ProximalPoint,
    start: Option<InitialPoint<'b>>,
    best_gap: f64,
    /// Whether the last step used all its iterations.
    has_reached_limit: bool,
}

impl SmoothedSolver for InexactSteps<'_, '_> {
    fn solve_step(
        &mut self,
        iterate: &mut Iterate,
        width: f64,
        criteria: StoppingCriteria,
    ) -> Result<usize> {
        if self.has_reached_limit {
            // Exact Newton steps do not suffer from bad conditioning. At `α = 0` they need a small
            // support, which a stronger proximal term helps to reach.
            self.solver.runner.prefer_gram_steps();
            self.solver.raise_proximal_weight();
        }
        let target_gap = (FORCING_TERM * self.best_gap).max(0.5 * criteria.tol);
        // An error `e` in a score adds about `e` to the true gap, but `e²/σ` to the smoothed one,
        // which must therefore be smaller. At `α = 0` the smoothed gap is of first order too.
        let fraction = if iterate.regularization.is_strongly_convex() {
            target_gap / width
        } else {
            FORCING_TERM
        };
        let tol = (target_gap * fraction.min(1.0)).max(MIN_POLISHING_GAP);
        let max_iterations = criteria.max_iterations.min(MAX_STEP_ITERATIONS);
        let criteria = StoppingCriteria { tol, max_iterations, ..criteria };
        let iterations = self.solver.solve_smooth(iterate, self.start.take(), criteria, true)?;
        self.has_reached_limit = iterations >= max_iterations;
        Ok(iterations)
    }

    /// A step that reached its iteration limit is already ill-conditioned, so it keeps its width.
    fn should_narrow(&mut self, gap: f64) -> bool {
        let is_slow = gap > SLOW_STEP_GAP_RATIO * self.best_gap;
        self.best_gap = self.best_gap.min(gap);
        is_slow && !self.has_reached_limit
    }
}

/// Sets negligible coefficients to 0, unless that increases the gap.
///
/// The optimal duals of such a loss can hold many correlations exactly at their thresholds. The
/// coefficients of those only tend to 0, and would count as selected features.
fn prune_negligible_coefs(iterate: &mut Iterate, tol: f64) {
    if iterate.regularization.beta == 0.0 || !iterate.gap.is_finite() {
        return;
    }
    let reduced = &iterate.reduced;
    let get_norm = |&j: &u32| reduced.dataset.get_centered_norm(j as usize);
    let norms: Vec<f64> = reduced.features.iter().map(get_norm).collect();
    let coefs = iterate.coefs.clone();
    let max_gap = iterate.gap + SUM_ERROR;
    for threshold in PRUNING_THRESHOLDS.map(|multiple| multiple * tol) {
        let mut pruned = coefs.clone();
        update(&mut pruned, [&norms, &iterate.reduced.penalty.l1], move |w, [norm, l1]| {
            if l1 > 0.0 && w.abs() * norm < threshold { 0.0 } else { w }
        });
        if pruned == coefs {
            break;
        }
        iterate.set_coefs_keeping_duals(pruned);
        if iterate.gap <= max_gap {
            return;
        }
    }
    if iterate.coefs != coefs {
        iterate.set_coefs_keeping_duals(coefs);
    }
}
