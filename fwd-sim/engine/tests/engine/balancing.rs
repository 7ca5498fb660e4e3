//! What each scheme can and cannot see.

use glbd_scenario::{Example, Scheme};

use crate::support::*;

const SHORTER: [&str; 2] = ["duration=24ms", "warmup=12ms"];

#[test]
fn only_glb_avoids_remote_congestion() {
    for scheme in [Scheme::Ecmp, Scheme::Dlb] {
        let run = run("remote-congestion", scheme, &[]);
        assert_near(link(&run, "spine1", "leaf2").load, 1.075, 0.015);
        assert!(run.dropped_after_warmup > 0);
    }
    let run = run("remote-congestion", Scheme::Glb, &[]);
    assert!(run.max_link_load <= 0.945, "{}", run.max_link_load);
    assert_eq!(run.dropped_packets, 0);
}

#[test]
fn glbs_advantage_comes_through_the_protocols() {
    for cut in ["glb.reports=false", "glb.nnhn=false", "glb.report_loss=1.0"] {
        let run = run(
            "remote-congestion",
            Scheme::Glb,
            &[SHORTER[0], SHORTER[1], cut],
        );
        assert_near(run.max_link_load, 1.075, 0.015);
        assert!(run.dropped_after_warmup > 0);
    }
}

#[test]
fn dlb_beats_ecmp_where_the_congestion_is_local() {
    let text = Example::named("remote-congestion").unwrap().text.replace(
        "from = \"spine1\"\nto = \"leaf2\"",
        "from = \"leaf1\"\nto = \"spine1\"",
    );
    let [ecmp, dlb] = [Scheme::Ecmp, Scheme::Dlb].map(|scheme| run(&text, scheme, &SHORTER));
    assert_near(link(&ecmp, "leaf1", "spine1").load, 1.075, 0.015);
    assert_near(dlb.max_link_load, 0.9, 0.01);
    assert_eq!(dlb.dropped_packets, 0);
}

#[test]
fn glb_beats_dlb_in_five_stages() {
    let [dlb, glb] =
        [Scheme::Dlb, Scheme::Glb].map(|scheme| run("five-stage", scheme, &[]).max_link_load);
    assert!(glb < 0.9 && dlb > 1.2, "GLB {glb}, DLB {dlb}");
}
