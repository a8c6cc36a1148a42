//! What people have asked of the default class. A stored format.
//!
//! It is kept in a Lease, apart from the classes: it must outlive them, and whoever writes a class
//! could forge or copy a time and a user in its annotations.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::storage_class::Class;
use super::text::clipped;

pub const LEASE: &str = "plimsoll-default-choices";
/// How long before the last default goes a refused request still counts.
pub const REQUEST_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
/// How long a controller has to create again a class that it has deleted.
pub const RECREATION_GRACE: SignedDuration = SignedDuration::from_secs(30);
/// How long a promotion may be late, as while a leader is elected.
const PROMOTION_GRACE: SignedDuration = SignedDuration::from_mins(2);
/// With these, the record stays far below the 256 KiB that annotations may hold.
const MAX_CLASSES: usize = 64;
const MAX_USER_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// By class, whether or not it exists.
    made: BTreeMap<String, Choice>,
    /// By class, a person's latest request to make it default.
    refused: BTreeMap<String, RefusedRequest>,
    vacancy: Option<Vacancy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub default: bool,
    /// When it was made, or when its class was deleted.
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RefusedRequest {
    user: String,
    at: Timestamp,
}

/// The last time that the last default was unmarked or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vacancy {
    at: Timestamp,
    promote_at: Timestamp,
}

/// The class that is to become the default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Successor {
    pub class: String,
    /// Who asked.
    pub user: String,
    /// Set while the old default may still be created again.
    pub not_before: Option<Timestamp>,
}

impl Choices {
    pub fn of(&self, class: &str) -> Option<Choice> {
        self.made.get(class).copied()
    }

    pub fn choose(&mut self, class: &str, default: Option<bool>, now: Timestamp) {
        match default {
            Some(default) => self.made.insert(class.to_owned(), Choice { default, at: now }),
            None => self.made.remove(class),
        };
        drop_oldest(&mut self.made, |choice| choice.at);
    }

    /// A person has a new default, so none that was deleted may come back as one.
    pub fn forget_deleted_defaults(&mut self, exists: impl Fn(&str) -> bool) {
        self.made.retain(|class, choice| !choice.default || exists(class));
    }

    pub fn refuse(&mut self, class: &str, user: &str, now: Timestamp) {
        let user = clipped(user, MAX_USER_BYTES).into_owned();
        self.refused.insert(class.to_owned(), RefusedRequest { user, at: now });
        drop_oldest(&mut self.refused, |request| request.at);
    }

    pub fn forget_request(&mut self, class: &str) {
        self.refused.remove(class);
    }

    /// The last default goes now, and its place stays empty for `wait`.
    pub fn vacate(&mut self, now: Timestamp, wait: SignedDuration) {
        self.refused.retain(|_, request| now.duration_since(request.at) <= REQUEST_LIFETIME);
        self.vacancy = Some(Vacancy { at: now, promote_at: now.checked_add(wait).unwrap_or(now) });
    }

    /// If none of `classes` is default, the one with the latest request that still counts.
    pub fn successor<'a>(
        &self,
        classes: impl Iterator<Item = &'a Class> + Clone,
        now: Timestamp,
    ) -> Option<Successor> {
        if classes.clone().any(|class| class.default) {
            return None;
        }
        let vacancy = self.vacancy.filter(|it| now.duration_since(it.promote_at) < PROMOTION_GRACE);
        // With no record of it, the default went while the webhook was down.
        let vacated = vacancy.map_or(now, |vacancy| vacancy.at);
        // The mark shows that the refused write was stored, and has not been taken back.
        let (class, request) = classes
            .filter(|class| class.demoted)
            .filter_map(|class| self.refused.get_key_value(&class.name))
            .filter(|(_, request)| vacated.duration_since(request.at) <= REQUEST_LIFETIME)
            .max_by_key(|(class, request)| (request.at, *class))?;
        // Only a wait is compared with the clock, as that of another replica may be a little ahead.
        let waiting = vacancy.filter(|it| it.at < it.promote_at && now < it.promote_at);
        Some(Successor {
            class: class.clone(),
            user: request.user.clone(),
            not_before: waiting.map(|vacancy| vacancy.promote_at),
        })
    }
}

fn drop_oldest<T>(entries: &mut BTreeMap<String, T>, at: impl Fn(&T) -> Timestamp) {
    if entries.len() > MAX_CLASSES
        && let Some((oldest, _)) = entries.iter().min_by_key(|(_, entry)| at(entry))
    {
        entries.remove(&oldest.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_keeps_the_newest_classes_and_fits_in_an_annotation() {
        let (mut choices, name) = (Choices::default(), |n: i64| format!("{n:0>253}"));
        for n in (0..200).rev() {
            let now = Timestamp::from_second(200 - n).unwrap();
            choices.choose(&name(n), Some(false), now);
            choices.refuse(&name(n), &"\u{1}".repeat(5000), now);
        }
        assert!(choices.of(&name(63)).is_some() && choices.of(&name(64)).is_none());
        assert!(serde_json::to_string(&choices).unwrap().len() < 256 << 10);
    }
}
