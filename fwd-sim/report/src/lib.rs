//! Results of simulated and live runs, as people read them.
