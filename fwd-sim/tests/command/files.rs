use std::fs;

use glbd_scenario::Scenario;
use glbd_testkit::test_data;

use crate::{Scratch, json, number};

const FLOW: &str = "kind = 'permutation', among = 'host1..16', size = '20kB'";
const CLOS: &str = "kind = 'clos', leaves = 32, spines = 4, hosts = 32";

/// The scenario's topology and traffic, with `{}` for the file's path.
fn tables_for(name: &str) -> Option<(&'static str, &'static str)> {
    const FILE: &str = "kind = 'file', path = '{}'";
    match name {
        _ if name.starts_with("LICENSE") => None,
        _ if name.ends_with(".cm") || name == "flow.txt" => Some((CLOS, FILE)),
        _ if name.contains("CDF") || name.contains("distribution") => Some((
            CLOS,
            "kind = 'poisson', among = 'host1..64', load = 0.5, stop = '100us', path = '{}'",
        )),
        _ => Some((FILE, FLOW)),
    }
}

#[test]
#[ignore = "needs other simulators' sample files"]
fn every_sample_file_runs_also_as_windows_saves_it() {
    let Some(root) = test_data("sim") else { return };
    let scratch = Scratch::new();
    let folders = fs::read_dir(root)
        .unwrap()
        .map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    let mut count = 0;
    for file in folders.flatten().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let Some((topology, traffic)) = tables_for(&name) else {
            continue;
        };
        let scenario = format!(
            "topology = {{{topology}}}\ntraffic = [{{{traffic}}}]\ntransport.congestion_control = 'none'"
        );
        fs::write(scratch.path("a.toml"), scenario.replace("{}", "sample")).unwrap();
        let contents = |text: &str| {
            fs::write(scratch.path("sample"), text).unwrap();
            let scenario = Scenario::load(&scratch.path("a.toml"), &[]).unwrap();
            format!("{:?}{:?}", scenario.topology.links(), scenario.workload(1))
        };
        let text = fs::read_to_string(file.path()).unwrap();
        let saved = format!(
            "\u{feff}{}",
            text.replace(' ', "\t").replace('\n', "\r\n\r\n")
        );
        assert!(contents(&text) == contents(&saved), "{name}");
        let results = json(&["run", &scratch.path("a.toml"), "--lb", "ecmp"]);
        assert!(
            number(&results["runs"][0]["completion_ratio"]) >= 1.0,
            "{name}"
        );
        count += 1;
    }
    assert!(count >= 19, "{count}");
}
