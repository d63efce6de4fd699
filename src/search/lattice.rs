//! The penalties that a search may propose. With the robust scales `A` of `α_max(0)` and `B` of
//! `β_max`:
//!
//! ```text
//! α_i = A·5⁻ⁱ,      β_j = 0.6·B·3⁻ʲ,      β_∞ = 0
//! ```
//!
//! A given axis or an L1 ratio removes one of the two indices. The indices may be fractional.

use super::validator::Validator;
use crate::error::Result;
use crate::fit::{GridRequest, Unit};
use crate::metrics::LossForm;
use crate::penalty::Regularization;

const ALPHA_STEP: f64 = 5.0;
const BETA_STEP: f64 = 3.0;
/// `β_0`, as a fraction of `B`.
const FIRST_BETA: f64 = 0.6;
/// The minimum index of `β` of the denser sparse seed.
const SEED_BETA_INDEX: f64 = 2.0;
const MIN_ALPHA_INDEX: f64 = -3.0;
/// The index of `α` at which a model is nearly constant, whatever the scales of its columns.
const NULL_ALPHA_INDEX: f64 = -12.0;
/// The last index below `β = B`, in quarter steps.
const MIN_BETA_INDEX: f64 = -0.25;
/// Beyond this index, `β` is effectively 0.
pub const MAX_BETA_INDEX: f64 = 12.0;
/// The minimum `α`, as a fraction of the loss's curvature along the column of minimum variance.
const MIN_ALPHA_FRACTION: f64 = 1e-11;

/// A part of the lattice that has an incumbent of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Region {
    /// `α_i` at `β = 0` or, under `max_features`, at the smallest feasible `β`.
    MinBeta,
    /// `α_i` and `β_j`.
    Sparse,
    /// `α = λ_i·(1 − r)` and `β = λ_i·r`, for this ratio `r`.
    Ratio(f64),
    /// `α_i`, with each given `β`.
    GivenBetas,
    /// `β_j`, with each given `α`.
    GivenAlphas,
}

impl Region {
    pub fn has_alpha_index(self) -> bool {
        self != Self::GivenAlphas
    }

    pub fn has_beta_index(self) -> bool {
        matches!(self, Self::Sparse | Self::GivenAlphas)
    }
}

/// One grid point or, with a given axis, one for each value of that axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    pub region: Region,
    pub alpha_index: f64,
    pub beta_index: f64,
}

impl Node {
    pub fn offset_by(self, alpha_steps: f64, beta_steps: f64) -> Self {
        Self {
            alpha_index: self.alpha_index + alpha_steps,
            beta_index: self.beta_index + beta_steps,
            ..self
        }
    }

    /// The nodes that are `step` away along each index of the region.
    pub fn list_neighbours(self, step: f64) -> Vec<Self> {
        let along_alpha = [self.offset_by(-step, 0.0), self.offset_by(step, 0.0)];
        let along_beta = [self.offset_by(0.0, -step), self.offset_by(0.0, step)];
        let along_alpha = along_alpha.into_iter().filter(|_| self.region.has_alpha_index());
        along_alpha.chain(along_beta.into_iter().filter(|_| self.region.has_beta_index())).collect()
    }
}

pub struct Lattice {
    pub regions: Vec<Region>,
    /// The caller's grid. Given values of `β` are absolute.
    given: GridRequest,
    alpha_scale: f64,
    beta_scale: f64,
    min_alpha: f64,
    /// The index of `β` of the denser sparse seed.
    seed_beta_index: f64,
}

impl Lattice {
    pub fn new(validator: &Validator) -> Result<Self> {
        let request = validator.request;
        let mut given = request.grid.clone();
        let regions = match (given.beta_unit, given.alpha_unit) {
            _ if !request.l1_ratios.is_empty() => {
                request.l1_ratios.iter().map(|&ratio| Region::Ratio(ratio)).collect()
            }
            (Unit::Robust, Unit::Robust) => vec![Region::MinBeta, Region::Sparse],
            (Unit::Robust, _) if given.alphas == [[0.0]] => vec![Region::Ratio(1.0)],
            (Unit::Robust, _) => vec![Region::GivenAlphas],
            _ => vec![Region::GivenBetas],
        };
        if regions == [Region::GivenBetas] {
            let only_betas = GridRequest { alpha_unit: Unit::Absolute, ..given.clone() };
            given.betas = validator.resolve_grid(&only_betas)?.betas;
        }
        let scales = validator.resolve_grid(&GridRequest {
            betas: vec![0.0, FIRST_BETA],
            beta_unit: Unit::Robust,
            alphas: vec![vec![1.0]],
            alpha_unit: Unit::Robust,
            reports_maxima: false,
        })?;
        let alpha_scale = scales.alphas[0][0];
        // Outliers can inflate the variance of every column, but not the robust scale.
        let min_alpha =
            MIN_ALPHA_FRACTION * validator.metadata.compute_min_curvature().min(alpha_scale);
        let beta_scale = scales.betas[1];
        // A rare class has a much smaller β_max than the common classes that set `B`.
        let mut seed_beta_index = SEED_BETA_INDEX;
        let metadata = validator.metadata;
        let is_one_vs_rest = metadata.n_problems > 1 && metadata.form == LossForm::Separate;
        if is_one_vs_rest && regions.contains(&Region::Sparse) {
            let grid = validator.resolve_grid(&GridRequest {
                betas: vec![FIRST_BETA * BETA_STEP.powf(-SEED_BETA_INDEX)],
                beta_unit: Unit::RobustLimited,
                alphas: vec![vec![1.0]],
                alpha_unit: Unit::Absolute,
                reports_maxima: false,
            })?;
            let index = (beta_scale / grid.betas[0]).log(BETA_STEP).round();
            seed_beta_index = seed_beta_index.max(index).min(MAX_BETA_INDEX);
        }
        Ok(Self { regions, given, alpha_scale, beta_scale, min_alpha, seed_beta_index })
    }

    pub fn min_alpha(&self) -> f64 {
        self.min_alpha
    }

    /// The nodes of the first batch.
    pub fn list_seeds(&self) -> Vec<Node> {
        let mut seeds = Vec::new();
        for &region in &self.regions {
            let indices: &[(f64, f64)] = match region {
                Region::MinBeta => {
                    &[(2.0, f64::INFINITY), (3.0, f64::INFINITY), (4.0, f64::INFINITY)]
                }
                Region::Sparse => &[(4.0, self.seed_beta_index), (5.0, 0.0)],
                Region::GivenBetas => &[(2.0, 0.0), (3.0, 0.0), (4.0, 0.0)],
                Region::Ratio(_) => &[(1.0, 0.0), (2.0, 0.0), (3.0, 0.0), (4.0, 0.0)],
                Region::GivenAlphas => &[(0.0, 0.0), (0.0, 2.0), (0.0, 4.0), (0.0, f64::INFINITY)],
            };
            let node = |&(alpha_index, beta_index)| Node { region, alpha_index, beta_index };
            seeds.extend(indices.iter().map(node));
        }
        seeds
    }

    /// The node at [`NULL_ALPHA_INDEX`] on the ridge line, if the lattice has that line.
    pub fn get_null_node(&self) -> Option<Node> {
        let region = Region::MinBeta;
        let node = Node { region, alpha_index: NULL_ALPHA_INDEX, beta_index: f64::INFINITY };
        self.regions.contains(&region).then_some(node)
    }

    /// Whether a node is within the range of the indices, and has some penalty at every point.
    pub fn contains(&self, node: Node) -> bool {
        let has_alpha = node.alpha_index >= MIN_ALPHA_INDEX
            && self.compute_alpha(node.alpha_index) >= self.min_alpha;
        let has_beta = match node.beta_index {
            f64::INFINITY if node.region == Region::GivenAlphas => {
                self.given.alphas[0].iter().all(|&alpha| alpha > 0.0)
            }
            f64::INFINITY => true,
            index => (MIN_BETA_INDEX..=MAX_BETA_INDEX).contains(&index),
        };
        has_alpha && has_beta
    }

    fn compute_alpha(&self, index: f64) -> f64 {
        self.alpha_scale * ALPHA_STEP.powf(-index)
    }

    /// The grid points of a node, in the order of any given axis.
    pub fn list_points(&self, node: Node, validator: &Validator) -> Result<Vec<Regularization>> {
        let alpha = self.compute_alpha(node.alpha_index);
        let beta = self.beta_scale * BETA_STEP.powf(-node.beta_index);
        Ok(match node.region {
            Region::MinBeta | Region::Sparse => vec![Regularization { alpha, beta }],
            Region::GivenBetas => {
                self.given.betas.iter().map(|&beta| Regularization { alpha, beta }).collect()
            }
            Region::Ratio(ratio) => {
                // At index 1, the first of the two terms reaches its scale. `min` ignores a NaN.
                let first = (self.beta_scale / ratio).min(self.compute_alpha(1.0) / (1.0 - ratio));
                let first = if first.is_normal() { first } else { 1.0 };
                let lambda = first * ALPHA_STEP.powf(1.0 - node.alpha_index);
                vec![Regularization { alpha: lambda * (1.0 - ratio), beta: lambda * ratio }]
            }
            Region::GivenAlphas => {
                let row = validator.resolve_grid(&GridRequest {
                    betas: vec![beta],
                    beta_unit: Unit::Absolute,
                    reports_maxima: false,
                    ..self.given.clone()
                })?;
                row.alphas[0].iter().map(|&alpha| Regularization { alpha, beta }).collect()
            }
        })
    }
}
