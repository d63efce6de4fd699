//! Safe screening: rules that prove a coefficient is 0, or a dual is at a bound, at the optimum.
//!
//! The balls, the two rules and their alternation are SIFS, by Zhang, Hong, Liu, Ye, Cai, He and
//! Wang (ICML 2017). The use of the gap follows Shibagaki, Karasuyama, Hatano and Takeuchi (2016).

mod alternation;
mod cache;
mod gap_safe;
pub(crate) mod kkt;
mod sifs;
mod sorted_set;
mod standalone;
#[cfg(test)]
mod tests;

pub use alternation::{Rule, Trigger};
pub(crate) use cache::ScreeningCache;
pub(crate) use gap_safe::check_sifs_support;
pub(crate) use gap_safe::screen_features_by_gap;
pub(crate) use sifs::SifsScreener;
pub(crate) use sorted_set::set_difference;
pub use standalone::{Reference, Screened, screen};
