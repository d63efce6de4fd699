//! The small dense problem inside a Newton step, solved by an active-set method:
//!
//! ```text
//! minimize  g·(x − x0) + (x − x0)ᵀH(x − x0)/2 + Σ l1_j·|x_j|
//! over      lower_j ≤ x_j ≤ upper_j,  and optionally  a·(x − x0) = 0
//! ```
//!
//! A few sweeps of coordinate descent find most of the active set. Then each outer iteration frees
//! every variable that violates its KKT condition, factors `H` on the free ones, and steps towards
//! their optimum. A variable that reaches a bound or its kink is fixed there by one more solve with
//! the same factor. Invariant: `x` stays feasible and the objective never increases.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::{Mat, MatMut, Par};

use super::vector::{SUM_ERROR, add_scaled, clip, dot, soft_threshold, sum};

/// The maximum number of sweeps of coordinate descent before the first outer iteration.
const MAX_SWEEPS: usize = 50;
/// The maximum number of outer iterations. Rounding can make the active set cycle, and the next
/// Newton step continues from the result in any case.
const MAX_ITERATIONS: usize = 12;

/// One variable: its initial value, the gradient of the smooth part there, and its non-smooth term.
#[derive(Clone, Copy)]
pub struct Variable {
    pub value: f64,
    pub gradient: f64,
    /// The weight of `|x|` in the objective.
    pub l1_weight: f64,
    pub bounds: [f64; 2],
}

/// A free variable, with the interval on which its non-smooth term is linear.
#[derive(Clone, Copy)]
struct FreeVariable {
    index: usize,
    interval: [f64; 2],
    /// The slope of that term there.
    slope: f64,
    /// Whether it was at a bound or at its kink.
    was_fixed: bool,
}

impl Variable {
    /// The minimizer in this variable alone, ignoring its bounds. The smooth part has this `slope`
    /// and `curvature` at `value`.
    #[inline(always)]
    pub fn compute_minimizer(&self, value: f64, slope: f64, curvature: f64) -> f64 {
        soft_threshold(curvature * value - slope, self.l1_weight) / curvature
    }

    /// The interval that the variable is inside of, or that `gradient` pushes it into. `None` if it
    /// is at a bound or kink and satisfies its KKT condition.
    fn find_free_interval(&self, index: usize, gradient: f64) -> Option<FreeVariable> {
        let [lower, upper] = self.bounds;
        let x = self.value;
        let has_kink = self.l1_weight > 0.0;
        let was_fixed = x <= lower || x >= upper || (has_kink && x == 0.0);
        let make_interval = |positive: bool| {
            let (interval, slope) = match (has_kink, positive) {
                (false, _) => (self.bounds, 0.0),
                (true, true) => ([lower.max(0.0), upper], self.l1_weight),
                (true, false) => ([lower, upper.min(0.0)], -self.l1_weight),
            };
            FreeVariable { index, interval, slope, was_fixed }
        };
        let rounding_error = SUM_ERROR * (self.gradient.abs() + self.l1_weight);
        let upper_piece = make_interval(x >= 0.0);
        let lower_piece = make_interval(x > 0.0);
        if !was_fixed || (x < upper && gradient + upper_piece.slope < -rounding_error) {
            Some(upper_piece)
        } else {
            (x > lower && gradient + lower_piece.slope > rounding_error).then_some(lower_piece)
        }
    }
}

/// Moves `variables` to the minimum, and returns the work done, in units of one sparse entry.
///
/// `hessian` is square, symmetric and positive definite. `equality` has positive entries. If the
/// work exceeds `budget` it stops early, at a point that is still no worse than the start.
pub fn minimize_quadratic(
    hessian: &[f64],
    variables: &mut [Variable],
    equality: Option<&[f64]>,
    budget: f64,
) -> f64 {
    let size = variables.len();
    let mut gradient: Vec<f64> = variables.iter().map(|v| v.gradient).collect();
    let mut work = if equality.is_none() {
        run_coordinate_descent(hessian, variables, &mut gradient)
    } else {
        0.0
    };
    // The variable that set the multiplier stays free even at a bound, or iterations could cycle.
    let mut pivot = None;
    for iteration in 0..MAX_ITERATIONS {
        let find_free = |j: usize| {
            variables[j]
                .find_free_interval(j, gradient[j])
                .or(pivot.filter(|f: &FreeVariable| f.index == j))
        };
        let free: Vec<FreeVariable> = (0..size).filter_map(find_free).collect();
        let is_done = || work > budget || !free.iter().any(|f| f.was_fixed);
        if free.is_empty() || (iteration > 0 && is_done()) {
            break;
        }
        let Some(mut step) = ConstrainedStep::new(hessian, &free, &gradient, equality) else {
            break;
        };
        let mut values: Vec<f64> = free.iter().map(|f| variables[f.index].value).collect();
        let m = free.len() as f64;
        let work_per_constraint = 0.5 * m * (m + 40.0);
        // Regardless of `budget`, fixing variables may cost a few times the factorization.
        let max_constraints =
            ((budget - work).max(4.0 * estimate_cholesky_work(m)) / work_per_constraint) as usize;
        let is_fixed = step.apply_to(&free, &mut values, max_constraints);

        let mut has_changed = false;
        for (f, &value) in free.iter().zip(&values) {
            let change = value - std::mem::replace(&mut variables[f.index].value, value);
            add_scaled(&mut gradient, change, &hessian[f.index * size..][..size]);
            has_changed |= change != 0.0;
        }
        work += estimate_cholesky_work(m)
            + (step.constraints.len() + 1) as f64 * work_per_constraint
            + 0.25 * m * size as f64;

        // After subtracting the equality's multiplier, the gradient is 0 on unfixed variables.
        let unfixed = free.iter().zip(&is_fixed).find(|(_, is_fixed)| !**is_fixed);
        if let (Some(a), Some((f, _))) = (equality, unfixed) {
            let multiplier = (gradient[f.index] + f.slope) / a[f.index];
            add_scaled(&mut gradient, -multiplier, a);
            pivot = Some(FreeVariable { was_fixed: false, ..*f });
        } else if !has_changed {
            break;
        }
    }
    work
}

/// Solves `matrix·x = right_side` for a small symmetric matrix. Returns 0 if the Cholesky
/// factorization fails.
pub fn solve_positive_definite(matrix: &[f64], right_side: &[f64]) -> Vec<f64> {
    let [solution] = solve_positive_definite_systems(matrix, [right_side.to_vec()]);
    solution
}

/// [`solve_positive_definite`] for several right sides. It reads the upper triangle of `matrix`.
pub fn solve_positive_definite_systems<const N: usize>(
    matrix: &[f64],
    mut vectors: [Vec<f64>; N],
) -> [Vec<f64>; N] {
    let size = vectors[0].len();
    match CholeskyFactor::new(matrix, size, &Vec::from_iter(0..size)) {
        Some(factor) => vectors.iter_mut().for_each(|vector| factor.solve(vector)),
        None => vectors.iter_mut().for_each(|vector| vector.fill(0.0)),
    }
    vectors
}

/// Zeroes the row and the column of one unknown of a square `matrix`, and sets its `diagonal` entry.
pub fn decouple_unknown(matrix: &mut [f64], index: usize, diagonal: f64) {
    let size = matrix.len().isqrt();
    matrix[index * size..][..size].fill(0.0);
    matrix[index..].iter_mut().step_by(size).for_each(|entry| *entry = 0.0);
    matrix[index * size + index] = diagonal;
}

/// Coordinate descent, for as long as a sweep frees or fixes a variable. A sweep costs less than
/// fixing one in an outer iteration. Returns the work done.
fn run_coordinate_descent(
    hessian: &[f64],
    variables: &mut [Variable],
    gradient: &mut [f64],
) -> f64 {
    let size = variables.len();
    let mut update_count = 0;
    for sweep_count in 1..=MAX_SWEEPS {
        let mut status_change_count = 0;
        for (j, variable) in variables.iter_mut().enumerate() {
            let row = &hessian[j * size..][..size];
            let [lower, upper] = variable.bounds;
            let shrunk = soft_threshold(row[j] * variable.value - gradient[j], variable.l1_weight);
            let new = clip(shrunk / row[j], lower, upper);
            if new != variable.value && new.is_finite() {
                let is_fixed =
                    |x: f64| x <= lower || x >= upper || (variable.l1_weight > 0.0 && x == 0.0);
                status_change_count += usize::from(is_fixed(new) != is_fixed(variable.value));
                add_scaled(gradient, new - variable.value, row);
                variable.value = new;
                update_count += 1;
            }
        }
        if status_change_count == 0 && sweep_count > 1 {
            break;
        }
    }
    (update_count * (size / 8 + 10)) as f64
}

/// The work of one factorization of `size` variables, in units of one sparse entry.
pub fn estimate_cholesky_work(size: f64) -> f64 {
    size * size * (size / 60.0 + 2.0) + 2000.0
}

/// The Cholesky factor of the Hessian on the free variables.
struct CholeskyFactor(Mat<f64>);

impl CholeskyFactor {
    fn new(hessian: &[f64], size: usize, free: &[usize]) -> Option<Self> {
        let m = free.len();
        let scratch =
            llt::factor::cholesky_in_place_scratch::<f64>(m, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        // Rounding can leave a nearly singular Hessian indefinite; a larger diagonal still gives a
        // descent direction.
        [0.0, 1e-13, 1e-10, 1e-7, 1e-3].into_iter().find_map(|jitter| {
            let mut lower = Mat::zeros(m, m);
            for (c, column) in free.iter().enumerate() {
                let source = &hessian[column * size..][..size];
                let target = &mut lower.col_as_slice_mut(c)[c..];
                target.iter_mut().zip(&free[c..]).for_each(|(t, row)| *t = source[*row]);
                target[0] *= 1.0 + jitter;
            }
            let stack = MemStack::new(&mut scratch);
            let regularization = Default::default();
            llt::factor::cholesky_in_place(
                lower.as_mut(),
                regularization,
                Par::Seq,
                stack,
                Default::default(),
            )
            .ok()
            .map(|_| Self(lower))
        })
    }

    fn solve(&self, vector: &mut [f64]) {
        let m = vector.len();
        let column = MatMut::from_column_major_slice_mut(vector, m, 1);
        llt::solve::solve_in_place(self.0.as_ref(), column, Par::Seq, MemStack::new(&mut []));
    }
}

/// The step to the free variables' optimum, under the constraints added so far.
struct ConstrainedStep {
    factor: CholeskyFactor,
    step: Vec<f64>,
    constraints: Vec<StepConstraint>,
}

/// `normal·step = 0`.
struct StepConstraint {
    normal: Vec<f64>,
    /// The step of minimum `H`-norm that changes `normal·x` by 1 and satisfies the earlier
    /// constraints.
    correction: Vec<f64>,
}

impl ConstrainedStep {
    /// The Newton step on the `free` variables that satisfies `equality`. `None` if the Cholesky
    /// factorization fails.
    fn new(
        hessian: &[f64],
        free: &[FreeVariable],
        gradient: &[f64],
        equality: Option<&[f64]>,
    ) -> Option<Self> {
        let indices: Vec<usize> = free.iter().map(|f| f.index).collect();
        let factor = CholeskyFactor::new(hessian, gradient.len(), &indices)?;
        let mut step: Vec<f64> = free.iter().map(|f| -gradient[f.index] - f.slope).collect();
        factor.solve(&mut step);
        let mut result = Self { factor, step, constraints: Vec::new() };
        if let Some(a) = equality {
            result.add_constraint(free.iter().map(|f| a[f.index]).collect());
        }
        Some(result)
    }

    /// Makes the rest of the step orthogonal to `normal`.
    fn add_constraint(&mut self, normal: Vec<f64>) {
        let mut correction = normal.clone();
        self.factor.solve(&mut correction);
        for earlier in &self.constraints {
            let overlap = dot(&earlier.normal, &correction);
            add_scaled(&mut correction, -overlap, &earlier.correction);
        }
        let squared_norm = dot(&normal, &correction);
        if self.constraints.len() + 1 >= normal.len() || squared_norm <= 0.0 {
            return self.step.fill(0.0);
        }
        correction.iter_mut().for_each(|r| *r /= squared_norm);
        let violation = dot(&normal, &self.step);
        add_scaled(&mut self.step, -violation, &correction);
        self.constraints.push(StepConstraint { normal, correction });
    }

    /// Moves `values` to the optimum, and returns which of them were fixed at an end of their
    /// interval.
    fn apply_to(
        &mut self,
        free: &[FreeVariable],
        values: &mut [f64],
        max_constraints: usize,
    ) -> Vec<bool> {
        let mut is_fixed = vec![false; free.len()];
        while self.constraints.len() <= max_constraints
            && sum([&self.step], |[d]| d.abs()).is_finite()
        {
            let end = |k: usize| free[k].interval[usize::from(self.step[k] > 0.0)];
            // The first variable to reach an end of its interval, as (index, end, step length).
            let blocking = (0..free.len())
                .filter(|&k| !is_fixed[k] && self.step[k] != 0.0)
                .map(|k| (k, end(k), (end(k) - values[k]) / self.step[k]))
                .filter(|&(_, _, length)| length < 1.0)
                .min_by(|(_, _, a), (_, _, b)| a.total_cmp(b));
            let length = blocking.map_or(1.0, |(_, _, length)| length);
            for k in (0..free.len()).filter(|&k| !is_fixed[k]) {
                let [lower, upper] = free[k].interval;
                values[k] = (values[k] + length * self.step[k]).clamp(lower, upper);
                self.step[k] *= 1.0 - length;
            }
            let Some((k, end, _)) = blocking else { break };
            values[k] = end;
            is_fixed[k] = true;
            self.add_constraint((0..free.len()).map(|other| f64::from(other == k)).collect());
        }
        is_fixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No feasible perturbation of one variable, or of two under the equality, lowers the
    /// objective.
    #[test]
    fn no_feasible_perturbation_improves_the_result() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let size = rng.usize(1..9);
            let mut uniform = || 2.0 * rng.f64() - 1.0;
            let root: Vec<Vec<f64>> = (0..size).map(|_| vec![uniform(), uniform()]).collect();
            let entry = |r: usize, c: usize| dot(&root[r], &root[c]) + 0.01 * f64::from(r == c);
            let hessian: Vec<f64> = (0..size * size).map(|k| entry(k / size, k % size)).collect();
            let a: Vec<f64> = (0..size).map(|_| 1.5 + uniform()).collect();
            let equality = (case % 2 == 0).then_some(&a[..]);
            let kink = if case % 3 == 0 { 0.0 } else { 0.3 };
            let start = |_| Variable {
                value: 0.0,
                gradient: uniform(),
                l1_weight: kink,
                bounds: [-1.0, 2.0],
            };
            let mut variables: Vec<Variable> = (0..size).map(start).collect();
            minimize_quadratic(&hessian, &mut variables, equality, f64::INFINITY);

            let objective = |x: &[f64]| {
                let term = |j: usize| {
                    let curved = 0.5 * dot(&hessian[j * size..][..size], x);
                    x[j] * (variables[j].gradient + curved) + kink * x[j].abs()
                };
                (0..size).map(term).sum::<f64>()
            };
            let x: Vec<f64> = variables.iter().map(|v| v.value).collect();
            assert!(equality.is_none() || dot(&a, &x).abs() < 1e-12);
            for (j, k, h) in
                (0..size * size).flat_map(|e| [1e-4, -1e-4].map(|h| (e / size, e % size, h)))
            {
                let mut perturbed = x.clone();
                perturbed[j] += h / a[j];
                if equality.is_some() {
                    perturbed[k] -= h / a[k];
                }
                let feasible = perturbed.iter().all(|x| (-1.0..=2.0).contains(x));
                assert!(!feasible || objective(&perturbed) >= objective(&x) - 1e-13, "case {case}");
            }
        }
    }
}
