use glbd_glb::{LawSettings, Mode};
use glbd_rinfo::RouterInfoSettings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of a router's GLB half. Validate `law` and `router_info` before use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GlbSettings {
    /// What paths are weighted by. Only `glb` sends or uses Router-Info.
    pub mode: Mode,
    /// Which side of Router-Info this router takes in mode `glb`.
    pub role: Role,
    pub law: LawSettings,
    pub router_info: RouterInfoSettings,
}

/// Which side of Router-Info a router takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// Reports on its links, and uses its neighbours' reports.
    #[default]
    Full,
    /// Reports on its links, and balances by their quality alone.
    HelperOnly,
    /// Uses its neighbours' reports, and sends none.
    LoadBalancerOnly,
}

impl GlbSettings {
    pub(crate) fn sends_reports(&self) -> bool {
        self.mode == Mode::Glb && self.role != Role::LoadBalancerOnly
    }

    pub(crate) fn balancing_mode(&self) -> Mode {
        match (self.mode, self.role) {
            (Mode::Glb, Role::HelperOnly) => Mode::Dlb,
            (mode, _) => mode,
        }
    }
}
