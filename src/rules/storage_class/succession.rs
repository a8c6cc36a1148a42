//! Who may become the default when there is none.
//!
//! The watch lags, and a class that was admitted a moment ago is in no list yet. So the other
//! classes are read from the API server, and whoever finds no default must also win a reservation.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::choices;
use super::default_class::Write;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{Class, in_effect, is_default};
use crate::model::{Key, Selection};
use crate::rules::{Context, Halt, Verdict};

const RESERVATION: &str = "plimsoll-default-class";
/// Longer than an admitted request takes to be stored, or to fail.
const HOLD: SignedDuration = SignedDuration::from_secs(10);

/// The class that was last let in as the default. A stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DefaultHolder {
    /// Empty for a class with `generateName`, which has no name yet.
    name: String,
    /// Its resourceVersion at the time; `None` for a new class. Once that differs, it has landed.
    from_version: Option<String>,
    until: Timestamp,
}

/// What stands in a class's way.
pub enum Rival {
    Default(String),
    InFlight(String),
    /// A person's request, which comes before a controller's.
    Successor(String),
}

pub fn classes(cx: &Context) -> Result<Vec<Class>, Halt> {
    let classes = cx.list::<MetaOnly>(STORAGE_CLASSES, Selection::default())?;
    Ok(classes.iter().map(|class| Class::from(&class.metadata)).collect())
}

pub fn others(cx: &Context, class: &Meta) -> Result<Vec<Class>, Halt> {
    Ok(classes(cx)?.into_iter().filter(|other| other.name != class.name).collect())
}

pub fn other_defaults(cx: &Context, class: &Meta) -> Result<Vec<Class>, Halt> {
    Ok(others(cx, class)?.into_iter().filter(|other| other.default).collect())
}

/// Reserves the default for the class that is written, or names what stands in its way.
pub fn claim_default(
    cx: &Context,
    write: &Write,
    verdict: &mut Verdict,
) -> Result<Option<Rival>, Halt> {
    let class = write.sent;
    if let Some(default) = in_effect(&others(cx, class)?) {
        return Ok(Some(Rival::Default(default.name.clone())));
    }
    // Reservations are locked in the order of their names.
    choices::read(cx)?;
    let due = choices::due_successor(cx)?;
    if let Some(due) = due.filter(|due| !write.by_person && due.class != class.name) {
        return Ok(Some(Rival::Successor(due.class)));
    }
    if cx.snapshot.from_files {
        return Ok(None);
    }
    // Nameless classes cannot be told apart, so they count as rivals of each other.
    let is_rival = |holder: &DefaultHolder| holder.name != class.name || class.name.is_empty();
    if let Some(holder) = cx.reservation::<DefaultHolder>(RESERVATION)?.filter(is_rival) {
        // Read after the reservation, so it shows a write that the list was too early for.
        let stored = cx
            .fetch::<MetaOnly>(STORAGE_CLASSES, &Key::cluster(&holder.name))?
            .map(|class| class.metadata);
        if stored.as_ref().is_some_and(|stored| is_default(&stored.annotations)) {
            return Ok(Some(Rival::Default(holder.name)));
        }
        if stored.map(|stored| stored.resource_version) == holder.from_version
            && cx.now < holder.until
        {
            return Ok(Some(Rival::InFlight(holder.name)));
        }
    }
    let from_version = cx.stored.map(|stored| stored.resource_version.clone());
    let until = cx.now.checked_add(HOLD).unwrap_or(cx.now);
    verdict
        .reserve(RESERVATION, &DefaultHolder { name: class.name.clone(), from_version, until })?;
    Ok(None)
}

/// Frees the reservation of a class that is deleted. Otherwise a new class that is deleted at once
/// would look as if it were still on its way.
pub fn release_default(cx: &Context, class: &Meta, verdict: &mut Verdict) -> Result<(), Halt> {
    let is_this = |holder: &DefaultHolder| holder.name == class.name || holder.name.is_empty();
    if let Some(holder) = cx
        .reservation::<DefaultHolder>(RESERVATION)?
        .filter(|holder| is_this(holder) && cx.now < holder.until)
    {
        verdict.reserve(RESERVATION, &DefaultHolder { until: Timestamp::UNIX_EPOCH, ..holder })?;
    }
    Ok(())
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default(name) => write!(f, "{name:?} is the default"),
            Self::InFlight(name) if name.is_empty() => {
                f.write_str("another class is just becoming the default")
            }
            Self::InFlight(name) | Self::Successor(name) => {
                write!(f, "{name:?} is just becoming the default")
            }
        }
    }
}
