//! A packet simulator of Clos fabrics that runs glbd's router in every switch.
