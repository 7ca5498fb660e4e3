//! The weight law: each tick, weight moves from the paths that are worse than the group's mean to
//! those that are better, in proportion to the weight that they hold. `docs/glb.md` gives the
//! reasons.

use std::time::Duration;

use crate::LawSettings;

/// A path moves as if it held this much more of its static share, so that one which was left
/// empty comes back in a few ticks. That is the law's answer to wind-up.
const HEAD_START: f64 = 0.1;
/// The part of its static share that a usable path always keeps.
const FLOOR: f64 = 1.0 / 256.0;
/// The loop's own delay: measuring, smoothing, and waiting for the next tick.
const BASE_DELAY_TICKS: f64 = 3.0;
/// The leak of a path that nothing is heard of, which has no other way back to its share.
const UNHEARD_LEAK: f64 = 0.01;
/// A group whose weights move less than this in a tick is at rest.
const REST: f64 = 1e-7;

/// The law's view of one path.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    /// The static weight, or 0 while the path is down. A group's sum to 1.
    pub(crate) fixed: f64,
    pub(crate) weight: f64,
    pub(crate) quality: f32,
    /// Other paths of the group are reported on, and this one is not.
    pub(crate) unheard: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Law {
    gain: f64,
    leak: f64,
    /// The quality of a link that is all but full.
    full: f32,
}

impl Law {
    pub(crate) fn new(settings: &LawSettings, tick: Duration) -> Law {
        let delay_ticks = settings.delay.duration().div_duration_f64(tick);
        let slowdown = BASE_DELAY_TICKS / (BASE_DELAY_TICKS + delay_ticks);
        Law {
            gain: settings.gain * slowdown,
            leak: settings.leak * slowdown,
            full: (1.0 - 0.95 * (1.0 - settings.queue_share)) as f32,
        }
    }

    /// What to assume of a link that is not reported on: that it is like those that are, though
    /// better than an overloaded one.
    pub(crate) fn neutral(&self, mean_heard: f32) -> f32 {
        mean_heard.max(self.full)
    }

    /// Moves the weights once, and says whether they still have anywhere to go. `ticks` have
    /// passed since the last step; only the leak makes up for missed ones, as quality may be old.
    pub(crate) fn step(&self, shares: &mut [Share], ticks: f64) -> bool {
        let mean: f64 = shares
            .iter()
            .map(|share| share.weight * f64::from(share.quality))
            .sum();
        let next = |share: &Share| {
            let leverage = share.weight + HEAD_START * share.fixed;
            let leak = if share.unheard {
                UNHEARD_LEAK.max(self.leak)
            } else {
                self.leak
            };
            let weight = share.weight
                + self.gain * leverage * (f64::from(share.quality) - mean)
                + (leak * ticks).min(1.0) * (share.fixed - share.weight);
            weight.max(FLOOR * share.fixed)
        };
        let scale = 1.0 / shares.iter().map(next).sum::<f64>();
        let mut moving = false;
        for share in shares {
            let weight = next(share) * scale;
            moving |= (weight - share.weight).abs() > REST;
            share.weight = weight;
        }
        moving
    }
}

/// Gives the paths new static weights, on any scale. Each keeps its ratio of weight to static
/// weight, and one that had none starts at its static weight.
pub(crate) fn rebase(shares: &mut [Share], fixed: impl Iterator<Item = f64> + Clone) {
    let fixed_sum: f64 = fixed.clone().sum();
    for (share, fixed) in shares.iter_mut().zip(fixed) {
        let ratio = if share.fixed > 0.0 {
            share.weight / share.fixed
        } else {
            1.0
        };
        share.fixed = fixed / fixed_sum;
        share.weight = ratio * share.fixed;
    }
    let weight_sum: f64 = shares.iter().map(|share| share.weight).sum();
    for share in shares {
        share.weight /= weight_sum;
    }
}
