//! `${NAME}` placeholders, and where their values come from.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Facts, TooLarge};
use crate::config::Config;
use crate::config::variables::{IMAGE_VARIABLES, is_name_byte};

/// For all of one object's values. The API server stores no larger object.
pub const MAX_GROWTH: usize = 3 << 20;
/// Room for an image's name.
const USUAL_GROWTH: usize = 64;

type BuiltIn = for<'a> fn(&Facts<'a>) -> Option<&'a str>;

const BUILT_IN: [(&str, BuiltIn); 7] = [
    ("CLUSTER_ID", |facts| facts.id),
    ("LOG_LEVEL", |facts| Some(facts.log_level.verbosity())),
    ("LEADER_ELECTION_LEASE_DURATION", |_| Some("137s")),
    ("LEADER_ELECTION_RENEW_DEADLINE", |_| Some("107s")),
    ("LEADER_ELECTION_RETRY_PERIOD", |_| Some("26s")),
    ("TLS_MIN_VERSION", |facts| Some(&facts.tls.min_version)),
    ("TLS_CIPHER_SUITES", |facts| Some(&facts.tls.cipher_suites)),
];

/// Whether a placeholder of this name is meant for the hooks, unlike a shell's `${HOME}`.
pub fn is_expected(name: &str) -> bool {
    IMAGE_VARIABLES.contains(&name) || BUILT_IN.iter().any(|(built_in, _)| *built_in == name)
}

/// Each `${NAME}` in the text: where it is, and the name.
pub fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    memchr::memchr_iter(b'$', text.as_bytes()).filter_map(|start| {
        let rest = text.get(start..)?.strip_prefix("${")?;
        let (name, after) =
            rest.split_at_checked(rest.bytes().take_while(|byte| is_name_byte(*byte)).count())?;
        (!name.is_empty() && after.starts_with('}'))
            .then(|| (start..start + "${}".len() + name.len(), name))
    })
}

/// Takes a value's bytes out of what is left of [`MAX_GROWTH`].
pub fn spend(room: &mut usize, value: &str) -> Result<(), TooLarge> {
    *room = room.checked_sub(value.len()).ok_or_else(|| {
        TooLarge(format!("the placeholders' values come to more than {} MiB", MAX_GROWTH >> 20))
    })?;
    Ok(())
}

/// The values that placeholders take for one workload.
#[derive(Clone, Copy)]
pub struct Variables<'a> {
    facts: &'a Facts<'a>,
    config: &'a Config,
    own: Option<&'a BTreeMap<String, String>>,
}

impl<'a> Variables<'a> {
    /// The workload's `own` values win, then the configuration, the environment and the built-ins.
    pub fn new(
        facts: &'a Facts<'a>,
        config: &'a Config,
        own: Option<&'a BTreeMap<String, String>>,
    ) -> Self {
        Self { facts, config, own }
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        let mut layers =
            self.own.into_iter().chain([&self.config.variables, &self.config.environment]);
        match layers.find_map(|layer| layer.get(name)) {
            Some(value) => Some(value),
            None => BUILT_IN
                .iter()
                .find(|(built_in, _)| *built_in == name)
                .and_then(|(_, value)| value(self.facts)),
        }
    }

    /// Whether the workload's own variables have a value for every placeholder in the text.
    pub fn are_own(&self, text: &str) -> bool {
        placeholders(text).all(|(_, name)| self.own.is_some_and(|own| own.contains_key(name)))
    }

    /// The text with its placeholders replaced, or `None` if none has a value. A value is never
    /// scanned for placeholders of its own. The values' bytes are taken out of `room`.
    pub fn substitute(&self, text: &str, room: &mut usize) -> Result<Option<String>, TooLarge> {
        let mut rendered = String::with_capacity(text.len() + USUAL_GROWTH);
        let mut copied = 0;
        for (span, value) in
            placeholders(text).filter_map(|(span, name)| Some((span, self.get(name)?)))
        {
            spend(room, value)?;
            rendered.extend([text.get(copied..span.start).unwrap_or_default(), value]);
            copied = span.end;
        }
        if copied == 0 {
            return Ok(None);
        }
        Ok(text.get(copied..).map(|rest| rendered + rest))
    }
}
