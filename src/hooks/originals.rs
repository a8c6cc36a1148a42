//! Finds the strings that the record speaks of, and tells what has become of each.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::jsonptr::Pointer;

use super::Origin;
use super::digest::fnv1;
use super::record::{Record, Substitution};
use super::stored::Stored;
use crate::model::tree::Cursor;

pub const MAX_STRINGS: usize = 1000;

/// What a string was rendered from.
#[derive(Clone, Copy)]
pub struct Original<'r> {
    pub text: &'r str,
    /// See [`Substitution::rewrites`].
    pub rewrites: Option<u32>,
}

/// By [`Cursor::id`].
#[derive(Default)]
pub struct Originals<'r> {
    pub rendered: BTreeMap<usize, Original<'r>>,
    /// Those that someone has set by hand: each one's place, and the text that it had.
    pub overridden: BTreeMap<usize, (&'r str, &'r str)>,
}

impl<'r> Originals<'r> {
    pub fn of(template: Cursor, sent: &'r Record, origin: &Origin<'r>) -> Self {
        let stored: BTreeSet<_> = match origin {
            Origin::Update(stored) => stored.record.text.iter().take(MAX_STRINGS).collect(),
            Origin::New | Origin::Copy => BTreeSet::new(),
        };
        let mut this = Self::default();
        let mut changed = Vec::new();
        for recorded in sent.text.iter().take(MAX_STRINGS) {
            if this.claim_unchanged(template, recorded).is_none() {
                changed.push(recorded);
            }
        }
        for recorded in changed {
            let Some(at) = this.at(template, &recorded.at, recorded.of) else { continue };
            // An entry that was never stored was made a moment ago, by an earlier call for this same
            // request. Only a webhook can have changed its string since.
            if matches!(origin, Origin::Copy) || stored.contains(recorded) {
                this.overridden.insert(at.id(), (&recorded.at, &recorded.was));
            } else if at.text() != Some(&recorded.was) {
                let rewrites = recorded.rewrites.or(Some(recorded.is));
                this.rendered.insert(at.id(), Original { text: &recorded.was, rewrites });
            }
        }
        // The update may have dropped or damaged the record.
        let sent_entries: BTreeSet<_> = sent.text.iter().take(MAX_STRINGS).collect();
        for recorded in stored.into_iter().filter(|recorded| !sent_entries.contains(recorded)) {
            this.claim_unchanged(template, recorded);
        }
        for (place, text) in sent.overridden.iter().take(MAX_STRINGS) {
            this.overridden
                .extend(this.at(template, place, None).map(|at| (at.id(), (&**place, &**text))));
        }
        this
    }

    /// Finds a recorded string that still is what it was made.
    fn claim_unchanged<'t>(
        &mut self,
        template: Cursor<'t>,
        recorded: &'r Substitution,
    ) -> Option<Cursor<'t>> {
        let is_it = |at: Cursor| {
            at.text().is_some_and(|text| fnv1(text) == recorded.is)
                && !self.rendered.contains_key(&at.id())
        };
        let at = descend(template, Pointer::parse(&recorded.at).ok()?, recorded.of, &is_it)?;
        self.rendered
            .insert(at.id(), Original { text: &recorded.was, rewrites: recorded.rewrites });
        Some(at)
    }

    /// Whatever string is now at a place. In a list of another length, none has taken it.
    fn at<'t>(
        &self,
        template: Cursor<'t>,
        place: &str,
        length: Option<usize>,
    ) -> Option<Cursor<'t>> {
        let is_it = |at: Cursor| at.text().is_some() && !self.rendered.contains_key(&at.id());
        let at = descend(template, Pointer::parse(place).ok()?, None, &is_it)?;
        length
            .is_none_or(|length| at.parent().is_some_and(|list| list.items().count() == length))
            .then_some(at)
    }
}

/// The rendered strings of a stored workload.
#[derive(Default)]
pub struct StoredStrings<'t> {
    by_place: BTreeMap<(&'t str, &'t str), (&'t str, Option<u32>)>,
    by_original: BTreeMap<&'t str, &'t str>,
}

impl<'t> StoredStrings<'t> {
    pub fn of(stored: &'t Stored) -> Self {
        let (mut this, mut originals) = (Self::default(), Originals::default());
        for recorded in stored.record.text.iter().take(MAX_STRINGS) {
            let Some(text) =
                originals.claim_unchanged(stored.template(), recorded).and_then(Cursor::text)
            else {
                continue;
            };
            this.by_place.insert((&recorded.at, &recorded.was), (text, recorded.rewrites));
            if recorded.rewrites.is_none() {
                this.by_original.insert(&recorded.was, text);
            }
        }
        this
    }

    /// What `original` became at this place, or else at any other, and what that rewrites.
    pub fn get<'a>(&'a self, place: &'a str, original: &'a str) -> Option<(&'a str, Option<u32>)> {
        let elsewhere = || Some((*self.by_original.get(original)?, None));
        self.by_place.get(&(place, original)).copied().or_else(elsewhere)
    }
}

fn descend<'t>(
    from: Cursor<'t>,
    path: &Pointer,
    length: Option<usize>,
    is_it: &dyn Fn(Cursor) -> bool,
) -> Option<Cursor<'t>> {
    let Some((token, rest)) = path.split_front() else { return is_it(from).then_some(from) };
    let token = token.decoded();
    let follow = |child| descend(child, rest, length, is_it);
    if !from.is_list() {
        return Some(from.get(&token)).filter(|child| child.exists()).and_then(follow);
    }
    // Names can repeat, as when one volume is mounted twice.
    let by_name =
        from.items().filter(|item| item.get("name").text() == Some(&token)).find_map(follow);
    let by_index = || {
        from.items()
            .nth(token.parse().ok()?)
            .filter(|item| item.get("name").text().is_none())
            .and_then(follow)
    };
    // An argument moves when others come or go. In a list of the same length, it was edited.
    let resized = || rest.is_root() && length.is_some_and(|length| length != from.items().count());
    by_name.or_else(by_index).or_else(|| resized().then(|| from.items().find_map(follow))?)
}
