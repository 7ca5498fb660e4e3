//! Loss, reordering and giving up.

use glbd_scenario::{DropCause, Scheme};

use crate::support::*;

fn lossy(kind: &str, loss: f64) -> glbd_scenario::Run {
    let text = one_leaf(
        2,
        &format!(
            "transport.kind = '{kind}'
        link = [{{ between = ['host1', 'leaf1'], loss = {loss:?} }}]
        traffic = [{{ kind = 'flow', from = 'host1', to = 'host2', size = '40MB' }}]"
        ),
    );
    run(&text, Scheme::Ecmp, &[])
}

#[test]
fn go_back_n_resends_a_round_trip_for_each_loss_and_srnic_one_packet() {
    let resent_for_each_loss = |kind| {
        let run = lossy(kind, 0.005);
        assert_eq!(run.unfinished_flows, 0);
        run.resent_bytes as f64 / 4_178.0 / link(&run, "host1", "leaf1").dropped_packets as f64
    };
    // The NACK comes 4 µs and three packet times after the lost packet began.
    assert_near(resent_for_each_loss("go-back-n"), 15.5, 0.1);
    // A lost ACK can cost a packet too, while an earlier gap holds back the cumulative one.
    assert!((1.0..2.0).contains(&resent_for_each_loss("srnic")));
}

#[test]
fn links_lose_the_share_that_they_are_set_to() {
    let run = lossy("srnic", 0.1);
    let counters = queue(&run, "host1", "leaf1", 3);
    assert_near(
        counters.dropped_packets as f64 / counters.sent_packets as f64,
        0.1,
        0.1,
    );
}

#[test]
fn a_flow_that_cannot_get_through_gives_up_and_is_named() {
    for kind in ["go-back-n", "srnic"] {
        let run = lossy(kind, 1.0);
        assert_eq!((run.unfinished_flows, run.completion_time_us), (1, None));
        assert!(run.notes[0].starts_with("Gave up") && run.notes[0].contains("host1 → host2"));
    }
}

#[test]
fn a_routing_loop_ends_at_the_hop_limit() {
    let text = "topology = { kind = 'clos', leaves = 2, spines = 1, hosts = 1 }
        route = [{ at = 'spine1', to = 'host2', via = ['leaf1'] }]
        traffic = [{ kind = 'flow', from = 'host1', to = 'host2', size = '4kB' }]";
    let run = run(text, Scheme::Ecmp, &[]);
    assert_eq!(
        run.drops[&DropCause::HopLimit],
        8,
        "one try and seven retries"
    );
    assert!(run.notes[0].contains("routing loop"));
}

#[test]
fn srnic_seldom_takes_deep_reordering_for_loss() {
    let run = run("all-to-all", Scheme::Spray, &["traffic.0.size=16MB"]);
    assert!(run.max_out_of_order > 20 && run.unfinished_flows == 0);
    assert!(run.resent_bytes < 64 * 16_000_000 / 500 && run.dropped_packets == 0);
}
