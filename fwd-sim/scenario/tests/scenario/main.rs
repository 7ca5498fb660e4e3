mod optimum;

use glbd_scenario::Scenario;

fn parse(text: &str) -> Scenario {
    Scenario::parse("test.toml", text, &[]).unwrap_or_else(|error| panic!("{error}"))
}

fn example(name: &str, overrides: &[&str]) -> Scenario {
    let overrides: Vec<String> = overrides.iter().map(|set| set.to_string()).collect();
    Scenario::load(name, &overrides).unwrap_or_else(|error| panic!("{error}"))
}
