//! Root finding for a non-increasing function, by Newton's method safeguarded with bisection. The
//! function may be non-smooth, and constant on intervals.
//!
//! Invariant: if `[low, high]` contains a root initially, it does so after every step.

/// More steps than bisection needs to reach machine precision.
const MAX_STEPS: usize = 200;

/// Returns a point of `[low, high]` where `|f| ≤ tolerance`, or the nearer endpoint if the root is
/// outside.
///
/// `f` returns its value and its derivative.
pub fn find_decreasing_root(
    f: &dyn Fn(f64) -> (f64, f64),
    [mut low, mut high]: [f64; 2],
    start: f64,
    tolerance: f64,
) -> f64 {
    let mut x = start.max(low).min(high);
    let mut is_low_evaluated = false;
    let mut is_high_evaluated = false;
    for _ in 0..MAX_STEPS {
        let (value, slope) = f(x);
        if value.abs() <= tolerance {
            break;
        }
        if value > 0.0 {
            low = x;
            is_low_evaluated = true;
        } else {
            high = x;
            is_high_evaluated = true;
        }
        let newton = x + value / slope.abs();
        // If the Newton step leaves the bracket, try an unevaluated endpoint, or else
        // bisect.
        let next = if newton == x || (low < newton && newton < high) {
            newton
        } else if !is_high_evaluated {
            high
        } else if !is_low_evaluated {
            low
        } else {
            0.5 * (low + high)
        };
        if next == x {
            break;
        }
        x = next;
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate_ramp(x: f64) -> (f64, f64) {
        ((3.0 - x).clamp(-0.01, 0.01), if (3.0 - x).abs() < 0.01 { -1.0 } else { 0.0 })
    }

    #[test]
    fn crosses_constant_intervals() {
        assert_eq!(find_decreasing_root(&evaluate_ramp, [-1e6, 1e6], -50.0, 0.0), 3.0);
    }

    #[test]
    fn returns_nearer_endpoint_if_root_is_outside() {
        assert_eq!(find_decreasing_root(&evaluate_ramp, [0.0, 1.0], 0.5, 0.0), 1.0);
        assert_eq!(find_decreasing_root(&evaluate_ramp, [5.0, 9.0], 7.0, 0.0), 5.0);
    }
}
