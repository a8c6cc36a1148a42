//! The random token in the path by which the API server proves that it is the caller.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use subtle::ConstantTimeEq;
use tokio::time::Instant;

/// How long a token still works once it is out of use, while the API servers learn the new one.
const GRACE: Duration = Duration::from_mins(1);

/// The tokens that are accepted. There are none until the Secret has been read.
#[derive(Default)]
pub struct Tokens(ArcSwapOption<Accepted>);

struct Accepted {
    current: String,
    /// When `current` took the place of another.
    replaced: Option<Instant>,
    /// Each token, and when it lapses if it is out of use.
    all: BTreeMap<String, Option<Instant>>,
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
    /// Takes the Secret's token, and those that the webhook configurations still carry.
    pub fn set(&self, current: &str, carried: BTreeSet<String>) {
        let (before, now) = (self.0.load_full(), Instant::now());
        let replaced = before
            .as_ref()
            .and_then(|before| if before.current == current { before.replaced } else { Some(now) });
        let earlier = before.iter().flat_map(|before| &before.all);
        let lapsing = earlier.map(|(token, lapses)| (token.clone(), lapses.or(Some(now + GRACE))));
        let in_use = carried.into_iter().chain([current.to_owned()]).map(|token| (token, None));
        let all = lapsing.filter(|(_, lapses)| *lapses > Some(now)).chain(in_use).collect();
        self.0.store(Some(Accepted { current: current.to_owned(), replaced, all }.into()));
    }

    pub fn is_loaded(&self) -> bool {
        self.0.load().is_some()
    }

    /// Whether the token was replaced so lately that another replica may not know the new one.
    pub fn changed_within(&self, time: Duration) -> bool {
        self.0
            .load()
            .as_ref()
            .and_then(|accepted| accepted.replaced)
            .is_some_and(|at| at.elapsed() < time)
    }

    pub fn accepts(&self, offered: &str) -> bool {
        self.0.load().iter().flat_map(|accepted| &accepted.all).any(|(token, lapses)| {
            bool::from(token.as_bytes().ct_eq(offered.as_bytes()))
                && lapses.is_none_or(|lapses| Instant::now() < lapses)
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_works_until_a_minute_after_the_webhooks_last_carried_it() {
        let tokens = Tokens::default();
        let accepted = || ["one", "two", "three", "thre", ""].map(|token| tokens.accepts(token));
        let set = |current, carried: &str| tokens.set(current, [carried.to_owned()].into());
        assert_eq!(accepted(), [false; 5]);

        for current in ["one", "two", "three"] {
            set(current, "one");
        }
        assert_eq!(accepted(), [true, true, true, false, false]);
        advance(GRACE * 10).await;
        assert_eq!(accepted(), [true, false, true, false, false]);

        set("three", "three");
        advance(GRACE / 2).await;
        set("three", "three");
        assert_eq!(accepted(), [true, false, true, false, false]);
        advance(GRACE / 2).await;
        assert_eq!(accepted(), [false, false, true, false, false]);
    }
}
