//! What the engine must remember from one pass to the next. It is written before it is acted on.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::class::Replacement;
use crate::driver::object::Part;
use crate::model::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// The driver's objects. One is deleted only if it is listed here and has the driver's labels, so
    /// a copy that someone made of it, labels and all, is safe.
    #[schemars(with = "Vec<ObjectId>")]
    pub objects: BTreeSet<ObjectId>,
    /// Storage classes that are being deleted and created again.
    pub replacing: Vec<Replacement>,
}

impl Inventory {
    /// Lists those of `ids` that may be deleted one day, in place of the same objects under other
    /// API versions.
    pub fn record(&mut self, ids: &[ObjectId]) {
        let identities: BTreeSet<_> = ids.iter().map(ObjectId::identity).collect();
        self.objects.retain(|id| !identities.contains(&id.identity()));
        self.objects.extend(ids.iter().filter(|id| id.part() != Part::Retained).cloned());
    }
}
