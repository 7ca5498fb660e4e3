//! Whole runs, from a scenario's text to its result.

mod balancing;
mod known_answers;
mod routing;
mod support;
