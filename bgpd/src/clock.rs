use std::time::{Duration, Instant};

use glbd_types::Time;

/// The router's time, which starts with the daemon.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn start() -> Clock {
        Clock(Instant::now())
    }

    pub(crate) fn now(self) -> Time {
        Time::ZERO + self.uptime()
    }

    pub(crate) fn uptime(self) -> Duration {
        self.0.elapsed()
    }

    pub(crate) fn instant(self, time: Time) -> Instant {
        self.0 + (time - Time::ZERO)
    }
}
