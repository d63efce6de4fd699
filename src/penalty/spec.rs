//! The choice of a penalty, apart from its scales, which differ between folds.

use super::{ElasticNet, Penalty};

/// The user's options for a penalty on all the features. It is the same for a whole fit.
pub trait PenaltySpec: Send + Sync {
    /// The option that selects it, for messages. It is `None` only for [`ElasticNetSpec`].
    fn get_option_name(&self) -> Option<&'static str>;

    /// The penalty on the sorted `features`. `scales` has an entry for each of them, and may have
    /// one more for an intercept.
    fn build_penalty(&self, scales: ElasticNet, features: &[u32]) -> Box<dyn Penalty>;

    /// The same options for a matrix that has only the sorted `features`.
    fn select_features(&self, features: &[u32]) -> Box<dyn PenaltySpec>;

    /// Whether its norm spans the scores, so that all the classes form one subproblem.
    fn couples_scores(&self) -> bool {
        false
    }

    /// Whether it constrains the coefficients. If not, it is the ridge penalty at `β = 0`.
    fn has_constraints(&self) -> bool {
        false
    }

    /// Whether it is the plain elastic net, which every solver accepts.
    fn is_elastic_net(&self) -> bool {
        self.get_option_name().is_none()
    }
}

/// The default, which has no options.
pub struct ElasticNetSpec;

impl PenaltySpec for ElasticNetSpec {
    fn get_option_name(&self) -> Option<&'static str> {
        None
    }

    fn build_penalty(&self, scales: ElasticNet, _: &[u32]) -> Box<dyn Penalty> {
        Box::new(scales)
    }

    fn select_features(&self, _: &[u32]) -> Box<dyn PenaltySpec> {
        Box::new(Self)
    }
}
