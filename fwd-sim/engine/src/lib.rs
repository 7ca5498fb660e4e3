//! The packet simulator: events, switches, NICs and transports.
