//! Everything that a rule may look at.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;

use super::request::Object;
use super::{Halt, Request};
use crate::capacity::fuel::Fuel;
use crate::config::Config;
use crate::model::meta::Meta;
use crate::model::resource::Resource;
use crate::model::tree::Tree;
use crate::model::{Key, Selection, json};
use crate::rules::{Answer, Answers, Lookup};
use crate::snapshot::Snapshot;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub request: &'a Request<'a>,
    /// The metadata of `oldObject`.
    pub stored: Option<&'a Meta>,
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub now: Timestamp,
    /// What has been fetched for this request so far.
    pub answers: &'a Answers,
    /// Bounds the rule's searches of the ledger.
    pub fuel: &'a Fuel,
}

/// The result of reading one object from the API server.
#[derive(Debug)]
pub enum Fetched<T> {
    Found(T),
    Absent,
    Forbidden,
}

impl<'a> Context<'a> {
    /// The rule's view of the request's object.
    pub fn object<T: Deserialize<'a>>(&self) -> Result<T, Halt> {
        let Some(object) = &self.request.object else {
            return Err(Halt::Undecided("the request has no object".to_owned()));
        };
        Ok(json::decode(object.text().map_err(|error| Halt::Undecided(json::cause(&error)))?)?)
    }

    /// The request's workload. Unlike [`object`](Self::object), it needs no parse.
    pub fn workload(&self) -> Result<Cow<'a, Tree<'a>>, Halt> {
        match &self.request.object {
            Some(Object::Workload { tree, .. }) => Ok(Cow::Borrowed(tree)),
            _ => self.object().map(Cow::Owned),
        }
    }

    pub fn old_object<T: Deserialize<'a>>(&self) -> Result<Option<T>, Halt> {
        Ok(self.request.old_object.map(json::decode).transpose()?)
    }

    /// One object as it is now, rather than as a watch last saw it.
    pub fn fetch<T: Deserialize<'a>>(
        &self,
        resource: &'static Resource,
        key: &Key,
    ) -> Result<Option<T>, Halt> {
        match self.fetch_if_allowed(resource, key)? {
            Fetched::Found(object) => Ok(Some(object)),
            Fetched::Absent => Ok(None),
            Fetched::Forbidden => {
                Err(Halt::Undecided(format!("Plimsoll may not read {} {key}", resource.kind)))
            }
        }
    }

    /// As [`fetch`](Self::fetch), where lacking the permission is normal.
    pub fn fetch_if_allowed<T: Deserialize<'a>>(
        &self,
        resource: &'static Resource,
        key: &Key,
    ) -> Result<Fetched<T>, Halt> {
        match self.answer(Lookup::Object(resource, key.clone()))? {
            Answer::Objects(objects) => match objects.first() {
                Some(object) => json::decode(object)
                    .map(Fetched::Found)
                    .map_err(|error| Halt::Undecided(format!("{} {key}: {error}", resource.kind))),
                None => Ok(Fetched::Absent),
            },
            _ => Ok(Fetched::Forbidden),
        }
    }

    /// Objects as they are now. A kind that is not installed has none, and a malformed one is left out.
    pub fn list<T: Deserialize<'a>>(
        &self,
        resource: &'static Resource,
        selection: Selection,
    ) -> Result<Vec<T>, Halt> {
        match self.answer(Lookup::List(resource, selection))? {
            Answer::Objects(objects) => {
                Ok(objects.iter().filter_map(|object| json::decode(object).ok()).collect())
            }
            _ => Err(Halt::Undecided(format!("Plimsoll may not list {resource}"))),
        }
    }

    /// The objects that a lookup finds, or none if Plimsoll may not read them.
    pub fn readable<T: Deserialize<'a>>(&self, lookup: Lookup) -> Result<Vec<T>, Halt> {
        let Answer::Objects(objects) = self.answer(lookup)? else { return Ok(Vec::new()) };
        Ok(objects.iter().filter_map(|object| json::decode(object).ok()).collect())
    }

    /// A reservation's content. One that cannot be read is as good as none, and gets overwritten.
    ///
    /// Reading takes this replica's lock on the reservation, so read several in sorted order.
    pub fn reservation<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, Halt> {
        match self.answer(Lookup::Reservation(name.to_owned()))? {
            Answer::Reservation(stored) => {
                Ok(stored.content.as_deref().and_then(|json| serde_json::from_str(json).ok()))
            }
            _ => {
                Err(Halt::Undecided("Plimsoll may not read the Leases in its namespace".to_owned()))
            }
        }
    }

    /// Asks for several things at once, so that they are fetched side by side.
    pub fn prefetch(&self, lookups: impl IntoIterator<Item = Lookup>) -> Result<(), Halt> {
        let missing: Vec<Lookup> =
            lookups.into_iter().filter(|lookup| !self.answers.contains_key(lookup)).collect();
        if missing.is_empty() { Ok(()) } else { Err(Halt::Needs(missing)) }
    }

    pub fn answer(&self, lookup: Lookup) -> Result<&'a Answer, Halt> {
        match self.answers.get(&lookup) {
            Some(Answer::Failed(cause)) => Err(Halt::Undecided(cause.clone())),
            Some(answer) => Ok(answer),
            None => Err(Halt::Needs(vec![lookup])),
        }
    }
}
