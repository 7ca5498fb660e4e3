//! Link quality, path groups and the weight law of Global Load Balancing.
#![forbid(unsafe_code)]
