//! What the API server asks about. Its objects stay raw JSON until a rule asks for its view of them.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::model::Key;
use crate::model::meta::null_as_default;
use crate::model::resource::Resource;
use crate::model::tree::Tree;

/// Which of the two endpoints was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "O: Default + Deserialize<'de>")]
pub struct Request<'a, O = Option<Object<'a>>> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    resource: ResourceName<'a>,
    #[serde(deserialize_with = "null_as_default")]
    sub_resource: String,
    /// Empty while mutating an object that has `generateName`.
    #[serde(deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub namespace: String,
    pub operation: Operation,
    #[serde(rename = "userInfo", deserialize_with = "null_as_default")]
    pub user: User,
    pub object: O,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
    #[serde(deserialize_with = "null_as_default")]
    pub dry_run: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub options: Options,
}

#[derive(Debug)]
pub enum Object<'a> {
    Text(&'a RawValue),
    /// The hooks read a workload as a tree, so it is made one in the review's own pass. Text would
    /// take three: to find it, to check it and to read it.
    Workload {
        tree: Tree<'a>,
        review: &'a str,
    },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ResourceName<'a> {
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    resource: Cow<'a, str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub field_manager: Option<String>,
    pub propagation_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    #[serde(deserialize_with = "null_as_default")]
    pub groups: Vec<String>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Self::Text)
    }
}

impl<'a> Object<'a> {
    /// The object as it was sent. A workload's is found by reading the review again.
    pub fn text(&self) -> serde_json::Result<&'a RawValue> {
        #[derive(Deserialize)]
        struct Review<T> {
            request: Sent<T>,
        }
        #[derive(Deserialize)]
        struct Sent<T> {
            object: T,
        }

        match *self {
            Self::Text(text) => Ok(text),
            Self::Workload { review, .. } => {
                Ok(serde_json::from_str::<Review<_>>(review)?.request.object)
            }
        }
    }
}

impl<'a> Request<'a, Option<Tree<'a>>> {
    /// The request as rules take it, given the review that it was read from.
    pub fn within(self, review: &'a str) -> Request<'a> {
        Request {
            uid: self.uid,
            resource: self.resource,
            sub_resource: self.sub_resource,
            name: self.name,
            namespace: self.namespace,
            operation: self.operation,
            user: self.user,
            object: self.object.map(|tree| Object::Workload { tree, review }),
            old_object: self.old_object,
            dry_run: self.dry_run,
            options: self.options,
        }
    }
}

impl<'a> Request<'a> {
    /// A request that Plimsoll puts to its own rules.
    pub fn create(resource: &Resource, key: &Key, object: &'a RawValue) -> Self {
        Self {
            resource: ResourceName {
                group: resource.group.into(),
                resource: resource.plural.into(),
            },
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            operation: Operation::Create,
            object: Some(Object::Text(object)),
            ..Self::default()
        }
    }

    /// The same request, as an update of `stored`.
    pub fn updating(self, stored: &'a RawValue) -> Self {
        Self { operation: Operation::Update, old_object: Some(stored), ..self }
    }

    /// Who sent it. Nobody sent one that Plimsoll puts to its own rules.
    pub fn sender(&self) -> Option<&str> {
        Some(self.user.username.as_str()).filter(|name| !name.is_empty())
    }

    /// A request for a subresource is not one for its parent.
    pub fn is_for(&self, resource: &Resource) -> bool {
        self.resource.group == resource.group
            && resource.plural.starts_with(&*self.resource.resource)
            && resource.path() == (&self.resource.resource, &self.sub_resource)
    }
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Other => "OTHER",
        }
    }
}
