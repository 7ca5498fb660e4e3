//! Runs scenarios on live glbd routers, and tests other BGP stacks.
