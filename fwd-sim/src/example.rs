//! `fwd-sim example`.

use glbd_scenario::{Example, examples};
use serde_json::json;

use crate::outcome::{Ending, Outcome};
use crate::output;

pub(crate) fn run(name: Option<&str>, json: bool) -> Outcome {
    match name {
        Some(name) => output::print(Example::named(name)?.text)?,
        None if json => {
            let describe = |example: &Example| json!({"name": example.name, "description": example.description()});
            output::print_json(
                &json!({"examples": examples().iter().map(describe).collect::<Vec<_>>()}),
            )?;
        }
        None => output::print(&list())?,
    }
    Ok(Ending::Complete)
}

fn list() -> String {
    let width = examples()
        .iter()
        .map(|example| example.name.len())
        .max()
        .unwrap_or(0)
        + 2;
    let entry = |example: &Example| {
        let (label, indent) = (format!("{:width$}", example.name), " ".repeat(width));
        let options = textwrap::Options::new(100)
            .initial_indent(&label)
            .subsequent_indent(&indent);
        textwrap::fill(&example.description(), options) + "\n"
    };
    examples().iter().map(entry).collect()
}
