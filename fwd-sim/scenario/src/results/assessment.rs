//! What a run's measurements mean: beside the optimum, for each job and for each flow.

use serde::{Deserialize, Serialize};

/// The part of a [`Run`](super::Run) that is worked out, not measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Assessment {}
