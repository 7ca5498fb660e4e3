//! The result format, the same for simulated and live runs.

mod assessment;
mod link;
mod run;

use serde::{Deserialize, Serialize};

use crate::scenario::Scenario;

pub use assessment::*;
pub use link::*;
pub use run::*;

/// Every run of one scenario. Make it with [`Results::new`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    pub format: u32,
    pub scenario: String,
    pub optimum: Optimum,
    pub runs: Vec<Run>,
}

impl Results {
    pub fn new(scenario: &Scenario, runs: Vec<Run>) -> Results {
        Results {
            format: 1,
            scenario: scenario.name.clone(),
            optimum: Optimum::default(),
            runs,
        }
    }
}

/// The best that any split over shortest paths can do. What does not apply is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Optimum {
    pub max_link_load: Option<f64>,
    pub completion_time_us: Option<f64>,
}
