//! The Newton step for a pure L1 penalty: coordinate descent on the quadratic model, as in glmnet
//! (Friedman, Hastie and Tibshirani, 2010) and newGLMNET (Yuan, Ho and Lin, JMLR 2012). With `a_j`
//! column `j` on the free samples, times the square root of their curvature:
//!
//! ```text
//! w_j ← soft_threshold(h_j·w_j − g_j − a_j·r, β_j) / h_j,      r = Σ_j (w_j − w0_j)·a_j
//! ```
//!
//! Such steps converge slowly on correlated columns. So every few passes, conjugate gradients run
//! on the support; later, nearly collinear columns are updated in pairs; and once the passes have
//! cost as much as a Gram matrix would, the model is solved with one.

mod collinear;
mod lasso;

use lasso::LassoSubproblem;

use super::line_search::run_line_search;
use super::model::{FreeSamples, compute_direction, select_columns};
use crate::duality::Iterate;
use crate::error::Result;
use crate::linalg::quadratic::estimate_cholesky_work;
use crate::settings::{MAX_DENSE_WORK, PASSES_PER_ACCELERATION};
use crate::solver::StoppingCriteria;

/// Passes stop once the KKT violation has fallen to this fraction of its initial value.
const FORCING_TERM: f64 = 0.03;
/// The forcing term while the quadratic model is still a poor approximation.
const INEXACT_FORCING_TERM: f64 = 0.3;
/// The maximum number of passes and Hessian-vector products for one step.
const MAX_PASSES: usize = 600;
/// After this many passes, the columns are searched for nearly collinear pairs.
const PASSES_BEFORE_PAIR_STEPS: usize = 50;

/// Takes one step, and returns whether that made progress.
pub fn take_step(iterate: &mut Iterate, criteria: StoppingCriteria) -> Result<bool> {
    let free_samples = FreeSamples::from_iterate(iterate);
    let (columns, is_growing) = select_columns(iterate, free_samples.rows.len(), usize::MAX);
    let mut lasso = LassoSubproblem::new(iterate, &free_samples, &columns);

    let pass_work =
        lasso.columns.iter().map(|a| 2 * a.estimate_work(a.n_rows())).sum::<usize>() as f64;
    let n_free = free_samples.rows.len() as f64;
    let n_columns = columns.len() as f64;
    let gram_work = pass_work * (1.0 + pass_work / (8.0 * n_free + 1.0))
        + 4.0 * estimate_cholesky_work(n_columns);
    // While KKT violators remain excluded, or the line search backtracks, an accurate solution of
    // the quadratic model is wasted work.
    let is_inexact = is_growing || criteria.kkt_violation.is_some() || iterate.step_length < 1.0;
    let forcing = if is_inexact { INEXACT_FORCING_TERM } else { FORCING_TERM };
    let initial_violation = lasso.run_pass();
    let tolerance = forcing * initial_violation;
    let mut n_passes = 1;
    let mut n_products = 0;
    let mut collinear_pairs = None;
    while n_passes + n_products < MAX_PASSES && lasso.run_pass() > tolerance {
        criteria.monitor.check_cancelled()?;
        n_passes += 1;
        if (n_passes + n_products) as f64 * pass_work > gram_work && gram_work < MAX_DENSE_WORK {
            lasso.solve_with_gram(iterate, &free_samples, &columns);
            break;
        }
        if n_passes % PASSES_PER_ACCELERATION == 0 {
            if n_passes + n_products >= PASSES_BEFORE_PAIR_STEPS {
                let collinear_pairs =
                    collinear_pairs.get_or_insert_with(|| lasso.find_collinear_pairs());
                lasso.step_on_pairs(collinear_pairs);
            }
            n_products += lasso.step_on_support(tolerance, criteria)?;
        }
    }
    iterate.add_work((n_passes + n_products + 4) as f64 * pass_work);
    let direction = compute_direction(iterate, &columns, &lasso.coefs);
    run_line_search(iterate, &direction, false, criteria.monitor)
}
