//! Reporting the progress of an iterative method.

/// The result of one run of a method.
pub struct MethodRun {
    pub iterations: usize,
    pub progressed: bool,
}

impl MethodRun {
    pub fn from_single_step(progressed: bool) -> Self {
        Self { iterations: 1, progressed }
    }
}

/// The log line of one run of a solver. `counts` are the numbers of features, active samples and
/// iterations.
pub fn format_log_line(
    solver: &str,
    counts: (usize, usize, usize),
    passes: f64,
    gap: f64,
) -> String {
    let (feature_count, sample_count, iterations) = counts;
    format!(
        "  round: solver={solver} working_set={feature_count} active_samples={sample_count} \
         iterations={iterations} passes={passes:.1} gap={gap:.2e}"
    )
}
