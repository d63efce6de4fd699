//! Line searches, which choose the length of a step along a descent direction.
//!
//! - [`ArmijoTest`] evaluates one trial step, for callers that run their own loop.
//! - [`backtrack`] halves the length until a trial step is accepted.
//! - [`find_stationary_length`] uses only derivatives, so it still works where changes in the
//!   objective are below its rounding error.
//!
//! Invariant: every search ends after a bounded number of trials.

use super::root::find_decreasing_root;
use super::vector::{SUM_ERROR, clip};

/// The fraction of the predicted decrease that the Armijo condition requires.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// The minimum and the maximum factor by which a rejected step is shortened.
const BACKTRACKING_FACTOR_RANGE: [f64; 2] = [0.05, 0.5];

/// A trial step. It meets the Armijo condition if
///
/// ```text
/// actual_change ≤ 1e-4·predicted_change + rounding_error
/// ```
#[derive(Clone, Copy)]
pub struct ArmijoTest {
    /// The change in the objective that its linearization predicts.
    pub predicted_change: f64,
    pub actual_change: f64,
    /// A bound on the rounding error of the actual change.
    pub rounding_error: f64,
}

impl ArmijoTest {
    pub fn is_accepted(self) -> bool {
        self.actual_change
            <= SUFFICIENT_DECREASE * self.predicted_change.min(0.0) + self.rounding_error
    }

    /// Whether the objective decreased by more than its rounding error.
    pub fn has_decreased(self) -> bool {
        self.actual_change < -self.rounding_error
    }

    /// The factor on the step length for the next trial: the minimizer of the quadratic that
    /// interpolates the predicted and the actual change.
    pub fn compute_backtracking_factor(self) -> f64 {
        let [min_factor, max_factor] = BACKTRACKING_FACTOR_RANGE;
        clip(
            0.5 * self.predicted_change / (self.predicted_change - self.actual_change),
            min_factor,
            max_factor,
        )
    }
}

/// Calls `try_length` with 1, 1/2, 1/4, … at most `max_trials` times, and returns its first `Some`.
pub fn backtrack<T>(max_trials: i32, try_length: impl FnMut(f64) -> Option<T>) -> Option<T> {
    (0..max_trials).map(|trial| 0.5f64.powi(trial)).find_map(try_length)
}

/// The interval of step lengths that [`find_stationary_length`] searches.
#[derive(Clone, Copy)]
pub enum Bracket {
    /// `[0, max_length]`, starting at 1. A length above 1 at which the objective is exactly
    /// constant counts as too long, so that the step does not end far beyond the last kink.
    Fixed { max_length: f64 },
    /// `[0, 2^k]` for the first `k` at which the slope is within the tolerance or negative. The
    /// interval grows gradually because the slope can also be small far beyond the minimizer.
    Doubling,
}

/// A step length at which the slope is at most `relative_tolerance·initial_slope` in magnitude, or
/// else the end of the `bracket`.
///
/// `compute_slope(length)` returns the objective's rate of decrease, which must be non-increasing,
/// and the derivative of that rate. `initial_slope` is the rate at length 0.
pub fn find_stationary_length(
    compute_slope: &dyn Fn(f64) -> (f64, f64),
    initial_slope: f64,
    relative_tolerance: f64,
    bracket: Bracket,
) -> f64 {
    let tolerance = relative_tolerance * initial_slope;
    match bracket {
        Bracket::Fixed { max_length } => {
            let compute_guarded_slope = |length: f64| match compute_slope(length) {
                (0.0, 0.0) if length > 1.0 => (-initial_slope, 0.0),
                slope => slope,
            };
            find_decreasing_root(&compute_guarded_slope, [0.0, max_length], 1.0, tolerance)
        }
        Bracket::Doubling => {
            let mut max_length = 1.0;
            while max_length * SUM_ERROR < 1.0 && compute_slope(max_length).0 > tolerance {
                max_length *= 2.0;
            }
            find_decreasing_root(compute_slope, [0.0, max_length], max_length, tolerance)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRACKETS: [Bracket; 2] = [Bracket::Fixed { max_length: 64.0 }, Bracket::Doubling];

    #[test]
    fn armijo_test_rejects_an_increase_beyond_rounding() {
        let make_step = |change| ArmijoTest {
            predicted_change: -1.0,
            actual_change: change,
            rounding_error: 1e-3,
        };
        assert!(make_step(-0.5).is_accepted() && make_step(-0.5).has_decreased());
        assert!(make_step(5e-4).is_accepted() && !make_step(5e-4).has_decreased());
        assert!(!make_step(2e-3).is_accepted() && !make_step(f64::NAN).is_accepted());
        // `−t + 2t²` has its minimum at 1/4.
        let factors = [1.0, 1e9, f64::NAN, -0.5]
            .map(|change| make_step(change).compute_backtracking_factor());
        assert_eq!(factors, [0.25, 0.05, 0.05, 0.5]);
    }

    #[test]
    fn backtracking_returns_the_first_accepted_length() {
        let try_length = |length: f64| (length < 0.2).then_some(length);
        assert_eq!([backtrack(4, try_length), backtrack(3, try_length)], [Some(0.125), None]);
    }

    #[test]
    fn slope_search_shortens_and_lengthens_a_step() {
        for (bracket, minimizer) in BRACKETS.into_iter().flat_map(|b| [(b, 0.01), (b, 20.0)]) {
            let compute_slope = |length: f64| (minimizer - length, -1.0);
            let length = find_stationary_length(&compute_slope, minimizer, 0.01, bracket);
            assert!((length - minimizer).abs() <= 0.01 * minimizer);
        }
    }

    #[test]
    fn slope_search_ends_if_the_objective_is_unbounded() {
        let lengths = BRACKETS.map(|b| find_stationary_length(&|_| (1.0, 0.0), 1.0, 0.01, b));
        assert_eq!(lengths, [64.0, 1.0 / SUM_ERROR]);
    }

    #[test]
    fn slope_search_stops_near_the_start_of_a_plateau() {
        let compute_slope = |length: f64| (f64::from(length < 3.0), 0.0);
        for bracket in BRACKETS {
            let length = find_stationary_length(&compute_slope, 1.0, 0.01, bracket);
            assert!((2.99..=4.0).contains(&length), "length = {length}");
        }
    }
}
