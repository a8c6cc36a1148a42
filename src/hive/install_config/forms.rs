//! The forms that checks take. A table of them says what a block must satisfy.
//!
//! A form denies, and passes what is not set unless it says otherwise. [`Faults::warn`] is for a
//! row that an older or a newer release may not have.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

use super::field::{Field, List, Text};
use super::syntax::Syntax;
use crate::hive::report::Quoted;
use crate::model::finding::{Finding, Severity};
use crate::model::nearest;

/// What some rows found.
#[derive(Default)]
#[must_use]
pub struct Faults(Vec<Finding>);

impl Faults {
    /// The row applies only on this condition.
    pub fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::default() }
    }

    pub fn warn(self) -> Self {
        self.warn_if(true)
    }

    pub fn warn_if(mut self, may_be_accepted: bool) -> Self {
        if may_be_accepted {
            self.0.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
        }
        self
    }

    /// Of two rows about one mistake, the second speaks only if the first does not.
    pub fn or(self, other: Self) -> Self {
        if self.0.is_empty() { other } else { self }
    }
}

impl IntoIterator for Faults {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

pub fn table(rows: impl IntoIterator<Item = Faults>) -> Faults {
    Faults(rows.into_iter().flatten().collect())
}

pub fn each<'a, T>(list: &'a List<T>, check: impl FnMut(&'a Field<T>) -> Faults) -> Faults {
    table(list.iter().map(check))
}

/// For a rule that has no form of its own. It goes with [`Faults::when`].
pub fn fault(path: &str, message: impl Into<String>) -> Faults {
    Faults(vec![Finding::deny(path, message)])
}

/// `what` completes "is required: name ...".
pub fn required<T>(field: &Field<T>, what: &str) -> Faults {
    fault(&field.path, format!("is required: name {what}")).when(!field.is_set)
}

/// If `field` is set, `needed` must be too.
pub fn needs<T, U>(field: &Field<T>, needed: &Field<U>) -> Faults {
    let message = format!("is required with {}; set it, or remove that", field.key());
    fault(&needed.path, message).when(field.is_set && !needed.is_set)
}

pub fn excludes<T, U>(field: &Field<T>, other: &Field<U>) -> Faults {
    let name = if other.key() == field.key() { &other.path } else { other.key() };
    let message = format!("cannot go with {name}; remove one of the two");
    fault(&field.path, message).when(field.is_set && other.is_set)
}

pub fn either<T, U>(field: &Field<T>, other: &Field<U>) -> Faults {
    let message = format!("is required unless {} is set; set one of the two", other.key());
    fault(&field.path, message).when(!field.is_set && !other.is_set)
}

/// `field` may be set only if `holds`, which `condition` puts in words.
pub fn only_with<T>(field: &Field<T>, holds: bool, condition: &str) -> Faults {
    let message = format!("goes only with {condition}; change that, or remove this");
    fault(&field.path, message).when(field.is_set && !holds)
}

/// `field` is set if, and only if, `selector` has this value.
pub fn selected_by<T>(field: &Field<T>, selector: &Text, value: &str) -> Faults {
    let condition = format!("{}: {value}", selector.key());
    table([
        fault(&field.path, format!("is required with {condition}; set it"))
            .when(selector.is(value) && !field.is_set),
        only_with(field, selector.is(value), &condition),
    ])
}

/// A key that has been replaced, and must agree with its successor if both are set.
pub fn old_spelling(old: &Text, new: &Text) -> Faults {
    fault(&old.path, format!("differs from {}, which replaces it; remove this key", new.path))
        .when(old.is_set && new.is_set && !old.is(new))
}

pub fn one_of(field: &Text, choices: &[&str]) -> Faults {
    if !field.is_set || choices.contains(&field.as_str()) {
        return Faults::default();
    }
    let (value, choices) = (Quoted(field), choices.join(", "));
    fault(&field.path, format!("{value} is not supported; use one of: {choices}"))
}

/// As [`one_of`], for a list that grows from release to release. No release adds a slip of case,
/// or anything but a word.
pub fn one_of_so_far(field: &Text, choices: &[&str]) -> Faults {
    const FEW: usize = 8;
    let is_word = field.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !field.is_set || !is_word || choices.iter().any(|it| it.eq_ignore_ascii_case(field)) {
        return one_of(field, choices);
    }
    let advice = match nearest::hint(field, choices.iter().copied()) {
        hint if choices.len() > FEW && !hint.is_empty() => hint,
        _ => format!("; otherwise use one of: {}", choices.join(", ")),
    };
    let message = format!("{} is unknown, unless your release adds it{advice}", Quoted(field));
    fault(&field.path, message).warn()
}

/// Applies to a zero too, if it is written.
pub fn range<T: PartialOrd + Display>(field: &Field<T>, bounds: impl RangeBounds<T>) -> Faults {
    fault(&field.path, format!("is {}; give {}", **field, in_words(&bounds)))
        .when(field.is_written && !bounds.contains(field))
}

/// A list or map with at most `limit` entries.
pub fn at_most<T>(field: &Field<T>, limit: usize) -> Faults
where
    for<'a> &'a T: IntoIterator,
{
    let count = (&**field).into_iter().count();
    fault(&field.path, format!("has {count} entries; keep {limit} at most")).when(count > limit)
}

fn in_words<T: Display>(bounds: &impl RangeBounds<T>) -> String {
    match (bounds.start_bound(), bounds.end_bound()) {
        (Bound::Included(low), Bound::Included(high)) => format!("{low} to {high}"),
        (Bound::Included(low), _) => format!("{low} or more"),
        (_, Bound::Included(high)) => format!("{high} at most"),
        _ => "another number".to_owned(),
    }
}

/// Quotes no value, so it will do for a BMC's address.
pub fn unique<'a>(fields: impl IntoIterator<Item = &'a Text>) -> Faults {
    unique_by(fields.into_iter().map(|field| (field, field.as_str())).filter(|(it, _)| it.is_set))
}

/// As [`unique`], where something other than a field's text says what it stands for.
pub fn unique_by<'a, T: 'a, K: Eq + std::hash::Hash>(
    fields: impl IntoIterator<Item = (&'a Field<T>, K)>,
) -> Faults {
    let mut seen = HashSet::new();
    table(fields.into_iter().filter_map(|(field, identity)| {
        let is_repeat = !seen.insert(identity);
        is_repeat.then(|| {
            fault(&field.path, "is already used by an earlier entry; change or remove one")
        })
    }))
}

/// The names that some list defines.
pub struct Names<'a> {
    list: &'a str,
    names: BTreeSet<&'a str>,
}

impl<'a> Names<'a> {
    pub fn of(list: &'a str, names: impl IntoIterator<Item = &'a Text>) -> Self {
        Self { list, names: names.into_iter().map(|name| name.as_str()).collect() }
    }
}

pub fn refers_to(field: &Text, Names { list, names }: &Names) -> Faults {
    if !field.is_set || names.contains(field.as_str()) {
        return Faults::default();
    }
    let shown = names.iter().take(5).map(|name| Quoted(name)).filter(Quoted::is_shown);
    let some: Vec<_> = shown.map(|name| name.to_string()).collect();
    let others =
        if some.is_empty() { String::new() } else { format!(", or use {}", some.join(" or ")) };
    fault(&field.path, format!("{} is not in {list}; add it there{others}", Quoted(field)))
}

pub fn matches(field: &Text, syntax: &Syntax) -> Faults {
    spelt(field, syntax).when(field.is_set)
}

/// As [`matches`], where the empty text has to match too, as in a list.
pub fn spelt(field: &Text, syntax: &Syntax) -> Faults {
    match field.as_str() {
        text if syntax.accepts(text) => Faults::default(),
        "" => fault(&field.path, format!("is required: give {}", syntax.what)),
        text => fault(&field.path, format!("{} is not {}", Quoted(text), syntax.what)),
    }
}

/// A zone's name starts with its region's, on the clouds that this is used for.
pub fn zones_in(zones: &List<String>, region: &Text) -> Faults {
    each(zones, |zone| {
        let message = format!(
            "{} is not in the region {}; use one of its zones",
            Quoted(zone),
            Quoted(region)
        );
        fault(&zone.path, message).when(!zone.starts_with(region.as_str()))
    })
}

/// A cloud gains regions between releases, so this only warns. `known` is separated by spaces.
pub fn known_region(region: &Text, known: &str) -> Faults {
    if !region.is_set || known.split(' ').any(|name| region.is(name)) {
        return Faults::default();
    }
    let hint = nearest::hint(region, known.split(' '));
    let message =
        format!("{} is not a region that Plimsoll knows, unless it is new{hint}", Quoted(region));
    fault(&region.path, message).warn()
}
