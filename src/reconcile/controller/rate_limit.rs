//! When a controller may start its next pass.

use std::num::NonZeroU32;
use std::time::Duration;

use tokio::time::Instant;

/// How far the rate limit lets work that arrives all at once run ahead.
const BURST: Duration = Duration::from_secs(2);

pub struct RateLimit {
    interval: Duration,
    /// When the last pass would start if all so far had been evenly spaced.
    schedule: Instant,
}

impl RateLimit {
    pub fn new(per_second: NonZeroU32, now: Instant) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.get(), schedule: now }
    }

    pub fn next_slot(&mut self, now: Instant) -> Instant {
        self.schedule = self.schedule.max(now) + self.interval;
        self.schedule.checked_sub(BURST).map_or(now, |slot| slot.max(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_starts_at_once_and_the_rest_at_the_rate() {
        let now = Instant::now();
        let mut limit = RateLimit::new(NonZeroU32::new(2).unwrap(), now);
        let waits = [(); 6].map(|()| (limit.next_slot(now) - now).as_millis());
        assert_eq!(waits, [0, 0, 0, 0, 500, 1000]);

        let later = now + Duration::from_hours(1);
        let waits = [(); 5].map(|()| (limit.next_slot(later) - later).as_millis());
        assert_eq!(waits, [0, 0, 0, 0, 500], "a long rest earns no more than one burst");
    }
}
