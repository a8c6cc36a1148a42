//! How long to wait before trying again.

use std::time::Duration;

/// A delay that doubles with each failure in a row.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    next: Duration,
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, first, longest }
    }

    /// The delay after one more failure. It is cut by up to a half at random, so that replicas and
    /// watches do not all come back at the same moment.
    pub fn failed(&mut self) -> Duration {
        let delay = self.next.min(self.longest);
        self.next = delay.saturating_mul(2);
        delay.mul_f32(rand::random_range(0.5..1.0))
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_its_limit_and_starts_over_when_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        for _ in 0..2 {
            for most in [1, 2, 4, 8, 10, 10].map(Duration::from_secs) {
                let delay = backoff.failed();
                assert!((most / 2..=most).contains(&delay), "{delay:?} for {most:?}");
            }
            backoff.reset();
        }
    }
}
