//! `[switch]`.

use glbd_types::{Size, Span};
use serde::{Deserialize, Serialize};

use crate::findings::Findings;
use crate::limits;
use crate::scenario::Scenario;

/// `[switch]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SwitchSettings {
    pub buffer: Size,
    pub latency: Span,
    pub flow_control: FlowControl,
}

impl Default for SwitchSettings {
    fn default() -> SwitchSettings {
        SwitchSettings {
            buffer: Size::from_bytes(114_000_000),
            latency: Span::ZERO,
            flow_control: FlowControl::Pfc,
        }
    }
}

impl SwitchSettings {
    pub(super) fn check(&self, scenario: &Scenario, findings: &mut Findings) {
        let packet = scenario.transport.packet_size();
        if self.buffer < packet {
            let cause = format!(
                "a buffer of {} cannot hold one {packet} packet",
                self.buffer
            );
            findings.error("switch.buffer", cause);
        }
        findings.require("switch.buffer", limits::check_size(self.buffer));
        findings.require("switch.latency", limits::check_delay(self.latency));
    }
}

/// How a link's receiver slows its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlowControl {
    Pfc,
    Pause,
    Credit,
    None,
}
