//! Tells what IBM's operator made for a resource from other objects that happen to have the name.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::{INSTANCE, MANAGED_BY, OPERATOR};
use crate::driver::object::{self, LiveExt, Part};
use crate::driver::owner::Owner;
use crate::model::ObjectId;

/// Those of the `live` objects of `owner`'s `inventory` that are its, and no other resource's.
///
/// The operator marks only what is namespaced. A binding is known by its account, a role by its
/// binding, and the CSIDriver by there being such a binding, which a tenant cannot forge.
pub fn own<'a>(
    owner: &Owner,
    uid: &str,
    inventory: &[ObjectId],
    live: impl Fn(&ObjectId) -> Option<&'a DynamicObject>,
) -> Vec<ObjectId> {
    let binds_ours =
        |binding: &&DynamicObject| object::subjects(binding).any(|id| inventory.contains(&id));
    let bound: Vec<ObjectId> = inventory
        .iter()
        .filter_map(&live)
        .filter(binds_ours)
        .filter_map(|binding| object::bound_role(&binding.id(), &binding.data))
        .collect();
    let is_marked = |object: &DynamicObject| {
        object.owner_references().iter().any(|reference| reference.uid == uid)
            || (object.label(MANAGED_BY) == Some(OPERATOR)
                && object.label(INSTANCE) == Some(&owner.key.name))
    };
    let is_own = |id: &ObjectId, object: &DynamicObject| match (Owner::of(object), id.part()) {
        (Some(labelled), _) => labelled == *owner,
        (None, Part::Binding) => binds_ours(&object),
        (None, Part::Registration) => !bound.is_empty(),
        (None, _) if id.namespace.is_empty() => bound.contains(id),
        (None, _) => is_marked(object),
    };
    inventory
        .iter()
        .filter(|id| live(id).is_some_and(|object| is_own(id, object)))
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::drivers::Ibm;
    use crate::driver::ibm::{Install, Site};
    use crate::driver::object::stored;
    use crate::driver::owner::DriverKind;
    use crate::model::Key;
    use crate::model::json;

    /// The kinds that tenant/x owns, of what the operator made for x in `namespace`, after an `edit`.
    fn kinds(namespace: &str, edit: impl Fn(&mut Value)) -> Vec<String> {
        let owner = Owner { kind: DriverKind::IbmBlockCsi, key: Key::new("tenant", "x") };
        let resource = json!({"metadata": {"name": "x", "namespace": namespace}});
        let site = Site { settings: &Ibm::default(), topology: false };
        let mut made = Install::read(owner.kind, &stored(&resource)).unwrap().manifests(site);
        for manifest in &mut made {
            edit(&mut manifest.body);
        }
        let made: Vec<_> = made.iter().map(|manifest| stored(&manifest.body)).collect();
        let live = |id: &ObjectId| made.iter().find(|made| made.id() == *id);
        own(&owner, "u", &Install::inventory(&owner), live).into_iter().map(|id| id.kind).collect()
    }

    #[test]
    fn a_name_alone_makes_no_object_a_resources_own() {
        assert_eq!(kinds("tenant", |_| ()).len(), 21);
        assert_eq!(kinds("elsewhere", |_| ()), [""; 0]);
        let referring_to = |uid| {
            kinds("tenant", |object| {
                json::remove(object, "", "subjects");
                if json::remove(object, "/metadata", "labels").is_some() {
                    json::set(object, "/metadata", "ownerReferences", json!([{"uid": uid}]));
                }
            })
        };
        assert_eq!(referring_to("other"), [""; 0]);
        assert_eq!(
            referring_to("u"),
            ["ServiceAccount", "ServiceAccount", "StatefulSet", "DaemonSet"]
        );
    }
}
