//! The damped Newton method for a problem with few variables.
//!
//! A problem supplies the direction, since it knows the structure of its Hessian, and chooses a
//! line search from [`line_search`](super::line_search).
//!
//! Invariant: the loop ends after `max_iterations`, even if the problem has no minimizer.

use std::ops::ControlFlow;

/// The reason why [`run_newton`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// The problem's convergence test passed.
    Converged,
    /// The line search failed, or the step was below the rounding error of the iterate.
    Stalled,
    Cancelled,
    IterationLimit,
}

/// A convex problem together with its current iterate.
pub trait NewtonProblem {
    type Direction;

    /// Returns the Newton direction at the current iterate, or the reason to stop there.
    fn compute_direction(&mut self) -> ControlFlow<Termination, Self::Direction>;

    /// Moves the iterate along `direction` by a line search.
    fn take_step(&mut self, direction: Self::Direction) -> ControlFlow<Termination>;
}

/// Improves the iterate of `problem` by at most `max_iterations` steps.
pub fn run_newton(problem: &mut impl NewtonProblem, max_iterations: usize) -> Termination {
    let outcome = (0..max_iterations).try_for_each(|_| {
        let direction = problem.compute_direction()?;
        problem.take_step(direction)
    });
    outcome.break_value().unwrap_or(Termination::IterationLimit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::line_search::backtrack;

    /// A function of one variable, which returns its value and its first two derivatives.
    struct ScalarProblem {
        evaluate: fn(f64) -> [f64; 3],
        x: f64,
        step_count: usize,
    }

    impl NewtonProblem for ScalarProblem {
        type Direction = f64;

        fn compute_direction(&mut self) -> ControlFlow<Termination, f64> {
            let [_, gradient, curvature] = (self.evaluate)(self.x);
            if gradient.abs() <= 1e-7 {
                return ControlFlow::Break(Termination::Converged);
            }
            ControlFlow::Continue(-gradient / curvature)
        }

        fn take_step(&mut self, direction: f64) -> ControlFlow<Termination> {
            let objective = (self.evaluate)(self.x)[0];
            let try_length = |length: f64| {
                Some(self.x + length * direction).filter(|&x| (self.evaluate)(x)[0] < objective)
            };
            let Some(x) = backtrack(40, try_length) else {
                return ControlFlow::Break(Termination::Stalled);
            };
            self.x = x;
            self.step_count += 1;
            ControlFlow::Continue(())
        }
    }

    fn solve_from(x: f64, evaluate: fn(f64) -> [f64; 3]) -> (Termination, ScalarProblem) {
        let mut problem = ScalarProblem { evaluate, x, step_count: 0 };
        (run_newton(&mut problem, 10), problem)
    }

    #[test]
    fn converges_where_full_newton_steps_diverge() {
        // For `√(1 + x²)`, a full step maps `x` to `−x³`.
        let (termination, problem) = solve_from(3.0, |x| {
            let value = x.hypot(1.0);
            [value, x / value, value.powi(-3)]
        });
        assert_eq!(termination, Termination::Converged);
        assert!(problem.x.abs() <= 1e-7);
    }

    #[test]
    fn stops_at_the_iteration_limit_without_a_minimizer() {
        let (termination, problem) = solve_from(0.0, |x| [x.exp(); 3]);
        assert_eq!((termination, problem.step_count), (Termination::IterationLimit, 10));
    }

    #[test]
    fn keeps_the_iterate_if_the_direction_is_ascending() {
        let (termination, problem) = solve_from(1.0, |x| [x * x, 2.0 * x, -2.0]);
        assert_eq!((termination, problem.x), (Termination::Stalled, 1.0));
    }
}
