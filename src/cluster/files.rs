//! Objects from files, standing in for the cluster or laid over it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde_json::Value;
use serde_json::value::RawValue;

use super::Cluster;
use super::feeds::FEEDS;
use crate::input::manifests::{self, Manifest};
use crate::model::change::Change;
use crate::model::json::DecodeError;
use crate::model::resource::{Resource, group_of};
use crate::model::{Key, ObjectId, Selection};

/// Objects by group and kind.
#[derive(Default)]
pub struct Store(HashMap<(String, String), BTreeMap<Key, Box<RawValue>>>);

impl Cluster {
    /// Adds an object to the state. If it is malformed, lookups still find it but no index does.
    pub fn store(&self, manifest: &Manifest) -> Result<(), DecodeError> {
        let (_, key) = manifest.identify();
        let kind = (group_of(&manifest.api_version).to_owned(), manifest.kind.clone());
        self.files.write().0.entry(kind).or_default().insert(key.clone(), manifest.json.clone());
        let mut feeds = FEEDS.iter().filter(|feed| manifest.is(feed.resource));
        feeds.try_for_each(|feed| self.fold(feed, Change::Apply(&key, &manifest.json)))
    }

    /// An object of any kind, if it came from a file.
    pub fn in_files(&self, id: &ObjectId) -> Option<Box<RawValue>> {
        let kind = (group_of(&id.api_version).to_owned(), id.kind.clone());
        self.files.read().0.get(&kind)?.get(&Key::new(&id.namespace, &id.name)).cloned()
    }

    /// Stores every object under the paths. As from a watch, a malformed one is counted and skipped.
    pub fn load(&self, paths: &[PathBuf], default_namespace: Option<&str>) -> anyhow::Result<()> {
        manifests::read(paths, |mut document| {
            if let Some(namespace) = default_namespace {
                manifests::default_namespace(&mut document.value, namespace);
            }
            if let Err(error) = self.store(&Manifest::new(&document.value)?) {
                tracing::warn!(file = document.origin, %error, "skipped a malformed object");
            }
            Ok(())
        })
    }
}

impl Store {
    pub fn get(&self, resource: &Resource, key: &Key) -> Option<Box<RawValue>> {
        self.of(resource)?.get(key).cloned()
    }

    pub fn list(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> impl Iterator<Item = (Key, Box<RawValue>)> {
        let objects = self.of(resource).into_iter().flatten();
        objects
            .filter(|(key, object)| selection.spans(key) && selects(selection, object))
            .map(|(key, object)| (key.clone(), object.clone()))
    }

    fn of(&self, resource: &Resource) -> Option<&BTreeMap<Key, Box<RawValue>>> {
        self.0.get(&(resource.group.to_owned(), resource.kind.to_owned()))
    }
}

fn selects(selection: &Selection, object: &RawValue) -> bool {
    let field =
        selection.field.iter().map(|(field, value)| (field.split('.').collect(), value.as_str()));
    let label = selection
        .label
        .and_then(|label| label.split_once('='))
        .map(|(key, value)| (vec!["metadata", "labels", key], value));
    field.chain(label).all(|(path, wanted): (Vec<&str>, _)| {
        let object: Value = serde_json::from_str(object.get()).unwrap_or_default();
        path.into_iter().try_fold(&object, Value::get).and_then(Value::as_str).unwrap_or_default()
            == wanted
    })
}
