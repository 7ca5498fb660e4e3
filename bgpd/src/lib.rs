//! A BGP daemon with Global Load Balancing for Clos fabrics.
