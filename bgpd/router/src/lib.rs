//! The router that both the daemon and the simulator run. It does no I/O: bytes, link samples and
//! the time go in, and bytes, forwarding changes and a deadline come out.
//!
//! It is two state machines that share no state, so they can run on two threads or in one.
//! The BGP half, `glbd_speaker::Speaker`, turns messages into routes, and hands over neighbours and path groups.
//! [`GlbHalf`] turns link samples and Router-Info into each group's weights.
//!
//! ```
//! use glbd_router::{GlbHalf, GlbSettings, LinkState};
//! use glbd_types::{GroupId, Handover, LinkId, NeighborId, Path, Time};
//!
//! let mut glb = GlbHalf::new(GlbSettings::default());
//! let mut paths = Vec::new();
//! for (port, rate) in [(1, "100G"), (2, "300G")] {
//!     glb.set_link(Time::ZERO, LinkId(port), LinkState { capacity: rate.parse()?, up: true });
//!     paths.push(Path {
//!         neighbor: NeighborId(port),
//!         link: Some(LinkId(port)),
//!         next_hop: [192, 0, 2, port as u8].into(),
//!         next_next_hops: [].into(),
//!         bandwidth: None,
//!     });
//! }
//! let id = GroupId(0);
//! glb.handle(Time::ZERO, Handover::AddGroup { id, group: paths.into(), inherits: None });
//! assert_eq!(glb.poll_changed(), Some(id));
//! assert_eq!(glb.weights(id), [0.25, 0.75]);
//! # Ok::<(), glbd_types::QuantityError>(())
//! ```
//!
//! - `settings`: the `[glb]` table
//! - `glb_half`: joins the link meters, the Router-Info agent and the balancer
//! - `links`: our own links
//! - `adjacencies`: which of them lead to each router, and what we report of them
#![forbid(unsafe_code)]

mod adjacencies;
mod glb_half;
mod links;
mod settings;

pub use glb_half::GlbHalf;
pub use glbd_glb::{LawSettings, LinkSample, Mode, PathState};
pub use glbd_rinfo::{
    Counters, Datagram, Heard, LinkReport, Quality, Received, Rejection, RouterInfoSettings,
};
pub use links::{LinkState, LinkView};
pub use settings::{GlbSettings, Role};
