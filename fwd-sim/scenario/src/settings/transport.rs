//! `[transport]`.

use glbd_types::Size;
use serde::{Deserialize, Serialize};

use crate::findings::Findings;

/// `[transport]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TransportSettings {
    pub kind: TransportKind,
    pub congestion_control: CongestionControl,
    pub payload: Size,
    /// The wire bytes that each packet adds, and the size of an ACK.
    pub overhead: Size,
}

impl Default for TransportSettings {
    fn default() -> TransportSettings {
        TransportSettings {
            kind: TransportKind::GoBackN,
            congestion_control: CongestionControl::Dcqcn,
            payload: Size::from_bytes(4096),
            overhead: Size::from_bytes(82),
        }
    }
}

impl TransportSettings {
    /// A full packet on the wire.
    pub fn packet_size(&self) -> Size {
        Size::from_bytes(self.payload.bytes().saturating_add(self.overhead.bytes()))
    }

    pub(super) fn check(&self, findings: &mut Findings) {
        if !(64..=64_000).contains(&self.payload.bytes()) {
            findings.error("transport.payload", "a payload must be from 64B to 64kB");
        }
        if !(1..=1_000).contains(&self.overhead.bytes()) {
            findings.error("transport.overhead", "the overhead must be from 1B to 1kB");
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TransportKind {
    GoBackN,
    Srnic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CongestionControl {
    Dcqcn,
    None,
}
