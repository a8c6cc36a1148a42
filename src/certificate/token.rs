//! The random token in the path by which the API server proves that it is the caller.

use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use subtle::ConstantTimeEq;

/// How long a replaced token still works, while the API servers learn the new one.
const GRACE: Duration = Duration::from_mins(1);

/// The tokens that are accepted. There are none until the Secret has been read.
#[derive(Default)]
pub struct Tokens(ArcSwapOption<Accepted>);

struct Accepted {
    current: String,
    previous: Option<String>,
    since: Instant,
}

pub fn generate() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// Long enough not to be guessed, and allowed in a Service reference's path.
pub fn is_valid(token: &str) -> bool {
    (32..=63).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

impl Tokens {
    pub fn set(&self, token: &str) {
        let previous = self.0.load().as_ref().map(|accepted| accepted.current.clone());
        if previous.as_deref() != Some(token) {
            self.0.store(Some(
                Accepted { current: token.to_owned(), previous, since: Instant::now() }.into(),
            ));
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.0.load().is_some()
    }

    /// Whether the token was replaced so lately that another replica may not know the new one.
    pub fn changed_within(&self, time: Duration) -> bool {
        self.0
            .load()
            .as_ref()
            .is_some_and(|accepted| accepted.previous.is_some() && accepted.since.elapsed() < time)
    }

    pub fn accepts(&self, offered: &str) -> bool {
        let is = |token: &String| bool::from(token.as_bytes().ct_eq(offered.as_bytes()));
        self.0.load().as_ref().is_some_and(|accepted| {
            is(&accepted.current)
                || (accepted.previous.as_ref().is_some_and(is) && accepted.since.elapsed() < GRACE)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_token_and_for_a_while_the_one_before_are_accepted() {
        let tokens = Tokens::default();
        assert!(!tokens.accepts(""));
        for token in ["one", "two", "three", "three"] {
            tokens.set(token);
        }
        assert_eq!(
            ["one", "two", "three", "thre", ""].map(|token| tokens.accepts(token)),
            [false, true, true, false, false]
        );
    }
}
