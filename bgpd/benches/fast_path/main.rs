//! `cargo bench -p glbd [-- latency|idle]`. It makes namespaces of its own, and needs `ip` and `tc`.

mod idle;
mod latency;
#[path = "../../tests/daemon/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::env;
use std::process::{Command, ExitCode};

type Case = fn() -> bool;

const CASE: &str = "GLBD_BENCH_CASE";
/// Each says whether it met its targets.
const CASES: [(&str, Case); 2] = [("latency", latency::run), ("idle", idle::run)];

/// Fails if a target is missed.
fn main() -> ExitCode {
    let chosen = Vec::from_iter(env::args().skip(1).filter(|word| !word.starts_with('-')));
    let mut met = true;
    for (name, run) in CASES {
        match env::var(CASE) {
            Ok(case) if case == name => {
                glbd_testkit::sh("mount -n -t tmpfs tmpfs /run; ip link set lo up");
                met = run();
            }
            Err(_) if chosen.is_empty() || chosen.iter().any(|word| word == name) => {
                met &= run_in_namespaces(name);
            }
            _ => {}
        }
    }
    ExitCode::from(u8::from(!met))
}

fn run_in_namespaces(case: &str) -> bool {
    let mut unshare = Command::new("unshare");
    unshare.args([
        "--map-root-user",
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]);
    unshare.arg(env::current_exe().unwrap()).env(CASE, case);
    unshare.status().unwrap().success()
}
