//! Tuning constants that several modules share. A constant that only one module uses is defined
//! there.
//!
//! They affect the speed of a fit, and those for inexact models also shift the default grid
//! slightly. None enters a duality gap. The unit of work is one read of a sparse entry;
//! docs/code.md gives the criterion for adding a constant.

// Dense solves

/// The work limit of one dense solve, so that Ctrl-C is handled: about a third of a second.
pub const MAX_DENSE_WORK: f64 = 5e8;
/// The maximum number of rows and columns of a Gram matrix, which then takes 32 MB.
pub const MAX_GRAM_SIZE: usize = 2048;

// Layout

/// How many times faster a dense entry is read than a sparse one.
pub const DENSE_SPEEDUP: usize = 4;
/// The minimum density at which a column is faster to read in dense storage.
pub const DENSE_COLUMN_DENSITY: f64 = 0.35;
/// The fixed work of a loop over one row or column, which is mostly one mispredicted branch.
pub const LOOP_OVERHEAD: usize = 12;
/// Data up to this size stays in the CPU cache, where prefetching only costs time.
pub const CACHE_BYTES: usize = 1 << 20;
/// How many rows ahead a dense row is prefetched.
pub const PREFETCH_DISTANCE: usize = 4;

// Cold starts

/// A fit runs on the caller's matrix, without a copy, while its estimated number of epochs is at
/// most this. Copying, continuation and a Newton method cost about as much.
pub const MAX_IN_PLACE_EPOCHS: usize = 45;

/// The iteration limit for reducing a gap that is already below `tol`, since rounding error may
/// prevent further progress.
pub const MAX_POLISHING_ITERATIONS: usize = 200;

// Continuation and warm starts

/// The maximum ratio of consecutive `α` values. At a larger ratio, a warm start saves little.
pub const MAX_CONTINUATION_RATIO: f64 = 6.0;
/// A warm start from the previous `β` is faster than a cold start if the new `β` is at least this
/// fraction of it.
pub const MIN_WARM_START_BETA_RATIO: f64 = 0.5;
/// The relative gap at which a continuation step stops, since its model is only a warm start.
pub const INEXACT_RELATIVE_GAP: f64 = 1e-3;
/// The iteration limit of a model that only sets a scale or serves as a warm start.
pub const MAX_INEXACT_ITERATIONS: usize = 200;
/// A model is used as a warm start if its gap is below this fraction of its objective.
pub const MAX_WARM_START_RELATIVE_GAP: f64 = 0.3;
/// Continuation to `α = 0` passes through this fraction of `α_max`, where the support is mostly
/// identified.
pub const FINAL_CONTINUATION_ALPHA_RATIO: f64 = 1e-3;
/// The number of models that a warm start is extrapolated from. More would amplify their errors.
pub const EXTRAPOLATED_MODELS: usize = 3;
/// The number of models over which the cost of a Gram matrix or a smaller working set is amortised.
pub const AMORTIZATION_MODELS: usize = 8;

// Working sets

/// A sample stays active if its score is within this fraction of the smoothing width from the
/// region where the loss has curvature, since its dual may soon leave its bound.
pub const ACTIVE_MARGIN: f64 = 0.1;
/// A working set amortises its copy and its KKT checks if it reduces the work of a pass to this
/// fraction.
pub const MAX_WORKING_SET_WORK_RATIO: f64 = 0.7;

// Inner loops

/// The number of passes between two extrapolation steps. Over fewer, the direction is mostly noise.
pub const PASSES_PER_ACCELERATION: usize = 3;

// Dual coordinate descent

/// A sample is shrunk if its score must change by this many root-mean-square steps to move its
/// dual.
pub const SHRINKING_MARGIN_STEPS: f64 = 3.0;

// Proximal Newton

/// The maximum number of features that enter a pure L1 model in one step. If all KKT violators
/// entered, most would leave again.
pub const MAX_ENTERING_FEATURES: usize = 300;
