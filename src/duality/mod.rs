//! Primal-dual pairs and their duality gap, for the full problem and for a reduced problem.

mod certificate;
mod certified_model;
mod iterate;
mod reduced;
mod sample_terms;
#[cfg(test)]
mod tests;
mod tolerance;

pub use certificate::{Certificate, SampleTerms, scale_to_feasible};
pub use certified_model::CertifiedModel;
pub use iterate::{Iterate, IterateState, PrimarySide, UpdatedCorrelations};
pub use reduced::ReducedProblem;
pub use sample_terms::compute_sample_gap;
pub use tolerance::Tolerance;
