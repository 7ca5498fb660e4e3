//! Router-Info messages, and the agent that sends, receives and expires them.
#![forbid(unsafe_code)]
