//! Replaces `${NAME}` in the pod template's strings, and follows the variables when they change.
//!
//! A string that still is what the record says it became is rendered again from the user's
//! original text. Any other string is the user's, and is rendered as it stands.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::jsonptr::Pointer as PointerRef;

use super::digest::fnv1;
use super::draft::Draft;
use super::record::{Record, Substitution};
use super::variables::{MAX_GROWTH, placeholders};
use super::{Inputs, TooLarge, proxy, topology};
use crate::model::patch::Pointer;
use crate::model::text::has_byte;
use crate::model::tree::Cursor;

const MAX_STRINGS: usize = 1000;

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) -> Result<(), TooLarge> {
    let template = draft.template();
    let mut originals = BTreeMap::new();
    for recorded in before.text.iter().take(MAX_STRINGS) {
        if let Some(found) = locate(template, recorded, &originals) {
            originals.insert(found.id(), recorded.was.as_str());
        }
    }
    // A proxy URL that happens to hold `${NAME}` is not the user's text.
    let injected: BTreeSet<usize> = proxy::injected_values(draft, before).map(Cursor::id).collect();

    let mut substituted = Vec::new();
    let mut room = MAX_GROWTH;
    let mut pointers = PerParent(None);
    for (at, current) in template.strings() {
        let remembered = originals.get(&at.id()).copied();
        let original = remembered.unwrap_or(current);
        if !has_byte(original, |byte| byte == b'$') || injected.contains(&at.id()) {
            continue;
        }
        if let Some(name) = remembered.and_then(|original| lost_variable(original, current, inputs))
        {
            draft.warn(
                at.field(),
                format!("${{{name}}} no longer has a value, so the last one stays"),
            );
        } else if let Some(rendered) = inputs.variables.substitute(original, &mut room)? {
            if rendered != current {
                draft.refreshed.extend(
                    remembered
                        .into_iter()
                        .flat_map(placeholders)
                        .map(|(_, name)| format!("${{{name}}}")),
                );
                let pointer = at.below(pointers.of(at, Cursor::pointer).fork());
                draft.patch.replace(pointer, rendered.as_str());
                draft.replaced.insert(at.id(), rendered);
            }
        } else {
            continue;
        }
        if substituted.len() == MAX_STRINGS {
            return Err(TooLarge(format!("more than {MAX_STRINGS} strings hold placeholders")));
        }
        substituted.push((at, original));
    }

    // Names may hold placeholders too, so places are described only once all are rendered.
    let mut places = PerParent(None);
    for (at, original) in substituted {
        if !topology::removes(draft, at, inputs) {
            let (above, of) = places.of(at, |parent| {
                (place(draft, template, parent), parent.is_list().then(|| parent.items().count()))
            });
            draft.record.text.push(Substitution {
                at: at.below(above.fork()).into(),
                was: original.to_owned(),
                is: fnv1(draft.text(at).unwrap_or_default()),
                of: *of,
            });
        }
    }
    Ok(())
}

/// Works something out once for a run of siblings, such as a container's arguments.
struct PerParent<T>(Option<(usize, T)>);

impl<T> PerParent<T> {
    fn of<'t>(&mut self, child: Cursor<'t>, work_out: impl FnOnce(Cursor<'t>) -> T) -> &T {
        let parent = child.parent().unwrap_or(child);
        self.0.take_if(|(id, _)| *id != parent.id());
        &self.0.get_or_insert_with(|| (parent.id(), work_out(parent))).1
    }
}

/// A variable that had a value when `original` became `current`, and has none now. Putting its
/// placeholder back would roll out pods that cannot start.
fn lost_variable<'a>(original: &'a str, current: &str, inputs: &Inputs) -> Option<&'a str> {
    let left_as_written: BTreeSet<&str> = placeholders(current).map(|(_, name)| name).collect();
    placeholders(original)
        .map(|(_, name)| name)
        .find(|name| inputs.variables.get(name).is_none() && !left_as_written.contains(name))
}

/// The path from the template to a value, by names where there are any, as those survive the
/// reordering of containers and variables.
fn place<'t>(draft: &Draft<'t>, template: Cursor, at: Cursor<'t>) -> Pointer {
    let parent = match at.parent() {
        Some(parent) if at.id() != template.id() => parent,
        _ => return Pointer::root(),
    };
    let above = place(draft, template, parent);
    match parent.is_list().then(|| draft.text(at.get("name"))).flatten() {
        Some(name) => above.key(name),
        None => at.below(above),
    }
}

/// Where a recorded string is now, unless the user has edited it.
fn locate<'t>(
    template: Cursor<'t>,
    recorded: &Substitution,
    taken: &BTreeMap<usize, &str>,
) -> Option<Cursor<'t>> {
    let is_it = |at: Cursor| {
        at.text().is_some_and(|text| fnv1(text) == recorded.is) && !taken.contains_key(&at.id())
    };
    descend(template, PointerRef::parse(&recorded.at).ok()?, recorded.of, &is_it)
}

fn descend<'t>(
    from: Cursor<'t>,
    path: &PointerRef,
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
