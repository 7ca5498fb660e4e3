//! Reads TOML files, and explains their faults by file and line.
