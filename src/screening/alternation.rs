//! The alternation of the two SIFS rules.

use super::sifs::SifsScreener;

/// One of the two rules of SIFS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Inactive sample screening (ISS).
    Samples,
    /// Inactive feature screening (IFS).
    Features,
}

/// One application of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// The rule that ran.
    pub rule: Rule,
    /// The number of samples or features that it screened.
    pub found: usize,
}

impl SifsScreener<'_> {
    pub fn apply_rule(&mut self, rule: Rule) -> Trigger {
        let n_screened = match rule {
            Rule::Samples => self.screen_samples(),
            Rule::Features => self.screen_features(),
        };
        Trigger { rule, found: n_screened }
    }

    /// Alternates the rules until one screens nothing, after which the other cannot screen more.
    pub fn alternate_rules(&mut self, first_rule: Rule) -> Vec<Trigger> {
        let second_rule = if first_rule == Rule::Samples { Rule::Features } else { Rule::Samples };
        let mut triggers = vec![self.apply_rule(first_rule)];
        for rule in [second_rule, first_rule].into_iter().cycle() {
            let trigger = self.apply_rule(rule);
            triggers.push(trigger);
            if trigger.found == 0 {
                break;
            }
        }
        triggers
    }
}
