mod balancer;
mod meter;
