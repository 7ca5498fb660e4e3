//! `[balancing]`, and the schemes that `--lb` names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// `[balancing]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BalancingSettings {
    pub granularity: Granularity,
}

/// How often a path is picked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Granularity {
    Flow,
    #[default]
    Flowlet,
    Packet,
}

/// What picks a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    Ecmp,
    Dlb,
    Glb,
}

impl FromStr for Scheme {
    type Err = String;

    fn from_str(name: &str) -> Result<Scheme, String> {
        glbd_tomlfile::parse_word(&name.trim().to_lowercase())
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
