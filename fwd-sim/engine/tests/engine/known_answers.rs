//! Cases whose answers come from a formula or from another simulator.

use glbd_scenario::Scheme;

use crate::support::*;

#[test]
fn a_lone_flow_takes_its_packets_and_its_path() {
    let expected = (505.0 * 325.12 + 6.0 * 5.12) / 1e3 + 12.0;
    let run = run("lone-flow", Scheme::Ecmp, &[]);
    assert_near(completion(&run), expected, 1e-9);
    assert_eq!(run.packet_hops, 500 * 6);
}

#[test]
fn an_incast_never_idles_the_last_link() {
    let run = run("incast", Scheme::Ecmp, &[]);
    assert_near(completion(&run), 5_215.6, 0.001);
    assert!(run.pause_frames > 0);
    assert_eq!((run.dropped_packets, run.max_out_of_order), (0, 0));
}
