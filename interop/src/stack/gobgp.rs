//! GoBGP. It installs no routes, and is told its own by its client.

use super::{Family, RouterPlan};

pub(super) fn config(plan: &RouterPlan) -> String {
    let RouterPlan { asn, id, .. } = plan;
    let mut text = format!(
        r#"[global.config]
as = {asn}
router-id = "{id}"

[global.use-multiple-paths.config]
enabled = true
"#
    );
    for session in &plan.sessions {
        let neighbor = match session.is_unnumbered() {
            true => format!("neighbor-interface = \"{}\"", session.interface),
            false => format!("neighbor-address = \"{}\"", session.address),
        };
        text += &format!(
            "
[[neighbors]]
config = {{ {neighbor}, peer-as = {} }}
timers.config = {{ connect-retry = 1, hold-time = 9, keepalive-interval = 3 }}
",
            session.asn
        );
        for family in Family::BOTH.into_iter().filter(|&f| session.carries(f)) {
            text +=
                &format!("[[neighbors.afi-safis]]\nconfig.afi-safi-name = \"{family}-unicast\"\n");
        }
    }
    text
}

impl RouterPlan {
    /// The `gobgp` commands that make GoBGP announce this router's networks.
    pub(crate) fn gobgp_announcements(&self) -> impl Iterator<Item = String> {
        self.networks.iter().map(|network| {
            let family = Family::of(network.addr());
            format!("gobgp global rib add -a {family} {network} origin igp")
        })
    }
}
