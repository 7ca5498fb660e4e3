//! The scenario and result formats, topologies and the optimum.
