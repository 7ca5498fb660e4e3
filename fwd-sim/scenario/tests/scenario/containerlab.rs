use glbd_scenario::Scenario;

const LAB: &str = "
name: pair
topology:
  defaults: {kind: linux}
  nodes: {leaf1: , leaf2: , spine1: , server1: , server2: , grafana: }
  links:
    - endpoints: ['spine1:eth1', 'leaf1:eth1']
    - endpoints: ['spine1:eth2', 'leaf2:eth1']
      labels: {glbd.rate: 25G}
    - endpoints: ['server1:eth1', 'leaf1:eth2']
    - endpoints: ['server1:eth2', 'leaf2:eth2']
    - endpoints: ['leaf2:eth3', 'server2:eth1']
    - endpoints: ['leaf2:eth4', 'host:tap']
";

#[test]
fn a_containerlab_file_is_a_topology_with_a_host_for_each_nic() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "
        topology = {kind = 'file', path = 'pair.clab.yml', link_rate = '400G', host_rate = '200G'}
        traffic = [{kind = 'flow', from = 'server1-eth1', to = 'server2', size = '1MB'}]";
    std::fs::write(folder.path().join("pair.clab.yml"), LAB).unwrap();
    std::fs::write(folder.path().join("a.toml"), scenario).unwrap();
    let scenario = Scenario::load(folder.path().join("a.toml").to_str().unwrap(), &[]).unwrap();

    let topology = &scenario.topology;
    let links = topology.links().iter().map(|link| {
        let [lower, upper] = link.ends.map(|end| &topology[end].name);
        format!("{lower} {upper} {}", link.rate)
    });
    let expected = [
        "leaf1 spine1 400G",
        "leaf2 spine1 25G",
        "server1-eth1 leaf1 200G",
        "server1-eth2 leaf2 200G",
        "server2 leaf2 200G",
    ];
    assert_eq!(links.collect::<Vec<_>>(), expected);
    assert_eq!(topology.nodes().len(), 6);
    let warnings = scenario.warnings.concat();
    assert!(
        warnings.contains("2 in tier 1 (leaf1 to leaf2), spine1 in tier 2"),
        "{warnings}"
    );
    assert!(warnings.contains("left out: 1"), "{warnings}");
}
