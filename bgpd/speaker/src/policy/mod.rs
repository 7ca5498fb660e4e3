//! Import and export policies, as people write them.

mod filter;
mod prefix_range;

use glbd_wire::Community;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use filter::{Filter, Filters, Matched};
pub use prefix_range::{PrefixRange, PrefixRangeError};

/// Rules that are tried in order, until one accepts or rejects the route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    pub rule: Vec<Rule>,
    /// What becomes of a route that no rule decides.
    pub default: Decision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Accept,
    #[default]
    Reject,
}

/// Conditions, which must all hold, and what to do then. Conditions see the route as it came
/// into the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    /// The prefix is in one of these ranges.
    pub prefixes: Option<Vec<PrefixRange>>,
    /// The prefix is in the list of this name.
    pub prefix_list: Option<String>,
    /// The AS path matches this regular expression, in which `_` is an end of an AS number.
    pub as_path: Option<String>,
    /// The route has one of these communities.
    pub communities: Option<Vec<Community>>,

    pub action: RuleAction,
    pub set_local_pref: Option<u32>,
    pub set_med: Option<u32>,
    /// Replaces every standard, large and extended community but the link bandwidth.
    pub set_communities: Option<Vec<Community>>,
    pub add_communities: Vec<Community>,
    pub remove_communities: Vec<Community>,
    /// Repeats the path's first AS this many more times. On export to another AS, that is ours.
    pub prepend: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuleAction {
    #[default]
    Accept,
    Reject,
    /// Make the changes, and go on to the next rule.
    Continue,
}

impl Rule {
    fn changes_routes(&self) -> bool {
        self.set_local_pref.is_some()
            || self.set_med.is_some()
            || self.set_communities.is_some()
            || !self.add_communities.is_empty()
            || !self.remove_communities.is_empty()
            || self.prepend > 0
    }
}
