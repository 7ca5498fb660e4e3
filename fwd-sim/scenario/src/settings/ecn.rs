//! `[switch.ecn]`: WRED.

use glbd_types::{Rate, Size};
use serde::{Deserialize, Serialize};

use super::{CongestionControl, DcqcnPreset, FlowControl, Percent, Threshold};
use crate::scenario::Scenario;

/// What is absent depends on DCQCN's preset.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EcnTable {
    enabled: bool,
    pub(super) min: Option<Threshold>,
    max: Option<Threshold>,
    probability: Option<f64>,
    drop: bool,
}

impl Default for EcnTable {
    fn default() -> EcnTable {
        EcnTable {
            enabled: true,
            min: None,
            max: None,
            probability: None,
            drop: false,
        }
    }
}

/// The chance of a mark rises from 0 at `min` to `probability` at `max`, and is 1 beyond.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EcnProfile {
    pub marks: bool,
    /// Whether a lossy packet that cannot be marked is dropped instead.
    pub drops: bool,
    pub min: Threshold,
    pub max: Threshold,
    pub probability: f64,
    /// The thresholds are for a port of this rate, and scale with the rate.
    pub scales_from: Option<Rate>,
    /// Under credits, percentages are of this and not of the shared buffer.
    pub lane_bytes: Option<f64>,
}

impl Scenario {
    pub fn ecn_profile(&self) -> EcnProfile {
        let (table, transport) = (&self.switch.ecn, &self.transport);
        let is_ns3 = transport.congestion_control == CongestionControl::Dcqcn
            && transport.dcqcn.resolve().preset == DcqcnPreset::Ns3;
        let (min, max, probability) = match is_ns3 {
            true => (
                Threshold::Bytes(Size::from_bytes(100_000)),
                Threshold::Bytes(Size::from_bytes(400_000)),
                0.2,
            ),
            false => (
                Threshold::Percent(Percent(40.0)),
                Threshold::Percent(Percent(80.0)),
                1.0,
            ),
        };
        let scales = is_ns3 && table.min.is_none() && table.max.is_none();
        let has_credits = self.switch.flow_control == FlowControl::Credit;
        EcnProfile {
            marks: table.enabled,
            drops: table.drop,
            min: table.min.unwrap_or(min),
            max: table.max.unwrap_or(max),
            probability: table.probability.unwrap_or(probability),
            scales_from: scales.then_some(Rate::from_bits_per_second(100_000_000_000)),
            lane_bytes: has_credits.then_some(self.switch.credit.lane_buffer.bytes() as f64),
        }
    }
}
