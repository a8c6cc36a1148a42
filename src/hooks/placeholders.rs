//! Replaces `${NAME}` in the pod template's strings, and follows the variables when they change.
//!
//! A string that the record knows is rendered again from the user's original text. Any other string
//! is the user's, and is rendered as it stands.

use std::collections::BTreeSet;

use super::digest::fnv1;
use super::draft::Draft;
use super::originals::{MAX_STRINGS, Originals, StoredStrings};
use super::record::{Record, Substitution};
use super::variables::{MAX_GROWTH, placeholders, spend};
use super::{Inputs, TooLarge, proxy, topology};
use crate::model::patch::Pointer;
use crate::model::text::has_byte;
use crate::model::tree::Cursor;

pub fn render(
    draft: &mut Draft,
    before: &Record,
    originals: &Originals,
    inputs: &Inputs,
) -> Result<(), TooLarge> {
    let template = draft.template();
    let stored = inputs.kept().map(StoredStrings::of);
    // A proxy URL that happens to hold `${NAME}` is not the user's text.
    let injected: BTreeSet<usize> = proxy::injected_values(draft, before).map(Cursor::id).collect();

    let mut substituted = Vec::new();
    let mut overridden = originals.overridden.clone();
    let mut room = MAX_GROWTH;
    let mut pointers = PerParent(None);
    for (at, current) in template.strings() {
        let remembered = originals.rendered.get(&at.id());
        let original = remembered.map_or(current, |remembered| remembered.text);
        if !has_byte(original, |byte| byte == b'$') || injected.contains(&at.id()) {
            continue;
        }
        let lost = remembered.and_then(|_| lost_variable(original, current, inputs));
        if let Some(name) = lost {
            draft.warn(
                at.field(),
                format!("${{{name}}} no longer has a value, so the last one stays"),
            );
        }
        // The workload's own variables are read from the API server, and so are never behind.
        let kept = match &stored {
            Some(stored) if !inputs.variables.are_own(original) => {
                let place = place(draft, template, at);
                stored
                    .get(place.as_str(), original)
                    .map(|(text, rewrites)| (text.to_owned(), rewrites))
            }
            _ => None,
        };
        let unchanged =
            || (current.to_owned(), remembered.and_then(|remembered| remembered.rewrites));
        let (rendered, rewrites) = if let Some((text, rewrites)) = kept {
            spend(&mut room, &text)?;
            (text, rewrites)
        } else if lost.is_some() {
            unchanged()
        } else {
            match (
                inputs.variables.substitute(original, &mut room)?,
                remembered.and_then(|remembered| remembered.rewrites),
            ) {
                (Some(rendered), Some(rewritten)) if fnv1(&rendered) == rewritten => unchanged(),
                (Some(rendered), _) => (rendered, None),
                (None, _) => continue,
            }
        };
        if rendered != current {
            if remembered.is_some() {
                draft
                    .refreshed
                    .extend(placeholders(original).map(|(_, name)| format!("${{{name}}}")));
            }
            let pointer = at.below(pointers.of(at, Cursor::pointer).fork());
            draft.patch.replace(pointer, rendered.as_str());
            draft.replaced.insert(at.id(), rendered);
        }
        if substituted.len() == MAX_STRINGS {
            return Err(TooLarge(format!("more than {MAX_STRINGS} strings hold placeholders")));
        }
        overridden.remove(&at.id());
        substituted.push((at, original, rewrites));
    }

    // Names may hold placeholders too, so places are described only once all are rendered.
    let mut places = PerParent(None);
    for (at, original, rewrites) in substituted {
        if !topology::removes(draft, at, inputs) {
            let (above, of) = places.of(at, |parent| {
                (place(draft, template, parent), parent.is_list().then(|| parent.items().count()))
            });
            draft.record.text.push(Substitution {
                at: at.below(above.fork()).into(),
                was: original.to_owned(),
                is: fnv1(draft.text(at).unwrap_or_default()),
                rewrites,
                of: *of,
            });
        }
    }
    draft.record.overridden =
        overridden.into_values().map(|(place, text)| (place.to_owned(), text.to_owned())).collect();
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
