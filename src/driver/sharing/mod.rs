//! What a driver ships but may not have to itself: CRDs, and the snapshot controller with its rights.
//!
//! While another driver or the cluster's owner has one of these, it is never set back, narrowed or
//! deleted.

pub mod crd;
pub mod snapshot_controller;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::object::LiveExt;
use super::owner::Owner;
use crate::model::ObjectId;
use crate::model::json::{self, ANNOTATIONS};

/// On what Plimsoll made for a driver that is gone, and kept for others. Any driver that ships the
/// object may take it over.
const HANDED_ON: &str = "plimsoll.dev/shared";

/// Whose a live object is, as one driver sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It was made for this driver, and no other resource counts on it.
    Sole,
    /// This driver may keep it up, but others have it too.
    Shared,
    /// It is another driver's, or the cluster's.
    Foreign,
}

/// One driver among the others.
pub struct Sharer {
    owner: Owner,
    /// `None` for a resource that is not stored yet.
    created: Option<jiff::Timestamp>,
    /// What other driver resources have left alone, and so count on.
    relied_on: BTreeSet<ObjectId>,
}

impl Sharer {
    pub fn new(owner: Owner, resource: &DynamicObject, relied_on: BTreeSet<ObjectId>) -> Self {
        Self { owner, created: resource.creation_timestamp().map(|time| time.0), relied_on }
    }

    pub fn ownership(&self, live: &DynamicObject) -> Ownership {
        let is_handed_on = live.annotation(HANDED_ON).is_some();
        match Owner::of(live) {
            None if is_handed_on => Ownership::Shared,
            Some(owner) if owner == self.owner => {
                if is_handed_on || self.is_adopted(live) || self.is_relied_on(live) {
                    Ownership::Shared
                } else {
                    Ownership::Sole
                }
            }
            _ => Ownership::Foreign,
        }
    }

    /// Whether the cluster had the object before it had this driver, and not from another driver.
    pub fn is_adopted(&self, live: &DynamicObject) -> bool {
        let made = live.creation_timestamp().map(|time| time.0);
        live.annotation(HANDED_ON).is_none() && self.created.is_none_or(|since| made < Some(since))
    }

    pub fn is_relied_on(&self, live: &DynamicObject) -> bool {
        self.relied_on.contains(&live.id())
    }

    /// A merge patch that gives `live` back to the cluster, or leaves it for another driver.
    pub fn release(&self, live: &DynamicObject) -> Value {
        let mut patch = Value::Null;
        self.owner.unlabel(&mut patch);
        if !self.is_adopted(live) {
            json::set(&mut patch, ANNOTATIONS, HANDED_ON, "true");
        }
        patch
    }
}

/// Why a [foreign](Ownership::Foreign) object is left alone.
pub fn whose(live: &DynamicObject) -> String {
    match Owner::of(live) {
        Some(owner) => format!("it belongs to {owner}"),
        None => "the cluster has its own".to_owned(),
    }
}
