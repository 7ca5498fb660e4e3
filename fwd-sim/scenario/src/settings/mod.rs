//! The tables of a scenario that hold plain settings.

mod balancing;
mod routing;
mod switch;
mod transport;

pub use balancing::*;
pub use routing::*;
pub use switch::*;
pub use transport::*;

use crate::findings::Findings;
use crate::scenario::Scenario;

/// Checks every table, once the rest of the scenario is known.
pub(crate) fn check(scenario: &Scenario, findings: &mut Findings) {
    scenario.glb.check(findings);
    scenario.bgp.check(findings);
    scenario.transport.check(findings);
    scenario.switch.check(scenario, findings);
}
