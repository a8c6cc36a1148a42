//! Verdicts in words. Rules, the extender, Events and the command line all say the same.
//!
//! They speak of nodes. A pool's name means nothing to a tenant, and has a namespace in it.

use std::collections::BTreeSet;

use super::demand::{Demand, Group};
use super::disk::Figure;
use super::fit::{Room, WhatIf};
use super::storage::{CAPACITY, OVERCOMMIT};
use super::usable::Usable;
use crate::model::quantity::Quantity;
use crate::model::text::some_of;

pub const ASK_FOR_LESS: &str = "Ask for less, or have capacity added";

impl Group<'_> {
    /// `120Gi in 2 claims of class "local"`.
    pub fn in_words(&self) -> String {
        let Self { total, class_name, .. } = self;
        match (self.count(), self.grows_to, self.other_classes.as_slice()) {
            (_, Some(size), _) => format!("{total} more of class {class_name:?} (to reach {size})"),
            (1, ..) => format!("{total} of class {class_name:?}"),
            (claims, _, []) => format!("{total} in {claims} claims of class {class_name:?}"),
            (claims, _, others) => {
                let classes = others.iter().chain([class_name]).collect::<BTreeSet<_>>();
                let classes = some_of(classes.into_iter().map(|class| format!("{class:?}")));
                format!("{total} in {claims} claims on one disk (classes {classes})")
            }
        }
    }
}

impl Room<'_> {
    /// `node a has 40Gi available (100Gi free, 60Gi promised to other claims)`.
    pub fn in_words(&self) -> String {
        self.in_words_of(&self.place())
    }

    /// The same, with the caller's name for the pool.
    pub fn in_words_of(&self, place: &str) -> String {
        let pending = self.pending;
        match (self.exceeded_limit, self.free) {
            (Some(limit), _) => format!("{place} makes no volume over {limit}"),
            (None, None) => format!("{place} limits only the size of a volume"),
            (None, Some(free)) if pending == Quantity::ZERO => {
                format!("{place} has {free} available")
            }
            (None, Some(free)) => format!(
                "{place} has {} available ({free} free, {pending} promised to other claims)",
                free - pending
            ),
        }
    }

    fn place(&self) -> String {
        match self.pool.nodes.first() {
            Some(node) if self.pool.nodes.len() == 1 => format!("node {node}"),
            Some(_) => format!("the storage that nodes {} share", some_of(&self.pool.nodes)),
            None => "storage that no node reaches".to_owned(),
        }
    }

    /// What to do if the pool is thin, as it may be when volumes are made and its figure stays.
    pub fn thin_advice(&self) -> Option<String> {
        (self.awaits_fall && self.group.class.figure == Figure::Unknown).then(|| {
            format!(
                "If the driver's free space never falls, as with thin provisioning, annotate class \
                 {:?} with {OVERCOMMIT}, or with {CAPACITY}: \"off\"",
                self.group.class_name
            )
        })
    }
}

impl<'a> WhatIf<'a> {
    /// Why claims do not fit a pool, and whether they will once its releasing volumes are gone.
    pub fn shortfall(self, room: &Room<'a>) -> String {
        self.shortfall_of(&room.place(), room)
    }

    /// The same, with the caller's name for the pool.
    pub fn shortfall_of(self, place: &str, room: &Room<'a>) -> String {
        let releasing = self.ledger.releasing(room.pool);
        let outlook = if room.fits_with(releasing) {
            format!(", and enough only once {releasing} of old volumes is deleted")
        } else {
            String::new()
        };
        format!("{} is needed, but {}{outlook}", room.group.in_words(), room.in_words_of(place))
    }

    /// Why claims do not fit the node that was chosen for them.
    pub fn no_room_on(self, node: &str, room: &Room<'a>) -> String {
        format!("node {node} has no room: {}", self.shortfall_of("its storage", room))
    }

    /// Why a pod's claims fit no node, if that is so.
    pub fn no_node(self, demand: &'a Demand<'a>) -> Option<String> {
        let best = self.nowhere(demand)?;
        Some(format!("no node has room: {}", self.dead_end(&best, &demand.usable)))
    }

    /// Why claims fit nowhere, given the pool that comes closest, and what to do.
    pub fn dead_end(self, best: &Room<'a>, usable: &'a Usable<'a>) -> String {
        let advice = match self.after_release(best.group, usable) {
            Some(room) => format!(
                "It will fit {} once the volumes of pods that have ended are deleted: wait, or \
                 have capacity added",
                room.place()
            ),
            None => ASK_FOR_LESS.to_owned(),
        };
        format!("{} is needed, but at best {}. {advice}", best.group.in_words(), best.in_words())
    }
}

/// What to say of a claim whose class does not exist.
pub fn classless(claim: &str, class: &str) -> String {
    format!(
        "claim {claim:?} names class {class:?}, which does not exist. Create that class, or use another"
    )
}
