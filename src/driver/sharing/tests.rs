use serde_json::{Value, json};

use super::{Ownership, Sharer, crd, snapshot_controller};
use crate::driver::object::{LiveExt, stored};
use crate::driver::owner::{DriverKind, Owner};
use crate::model::Key;

fn owner(name: &str) -> Owner {
    Owner { kind: DriverKind::Managed, key: Key::cluster(name) }
}

fn made_in(year: u32, owner: Option<&Owner>) -> Value {
    let mut object = json!({"metadata": {"creationTimestamp": format!("{year}-01-01T00:00:00Z")}});
    owner.inspect(|owner| owner.label(&mut object));
    object
}

#[test]
fn only_what_was_made_for_a_driver_and_serves_no_other_is_solely_its_own() {
    let (ours, theirs) = (owner("a"), owner("b"));
    let sharer = Sharer::new(ours.clone(), &stored(&made_in(2020, None)), [].into());
    for (year, owner, expected) in [
        (2020, Some(&ours), Ownership::Sole),
        (2019, Some(&ours), Ownership::Shared),
        (2021, Some(&theirs), Ownership::Foreign),
        (2021, None, Ownership::Foreign),
    ] {
        assert_eq!(sharer.ownership(&stored(&made_in(year, owner))), expected, "{year} {owner:?}");
    }
    let live = stored(&made_in(2021, Some(&ours)));
    let relied_on = Sharer::new(ours, &stored(&made_in(2020, None)), [live.id()].into());
    assert_eq!(relied_on.ownership(&live), Ownership::Shared);
}

#[test]
fn what_plimsoll_made_is_handed_on_and_what_it_adopted_is_given_back() {
    let sharer = |name, year| Sharer::new(owner(name), &stored(&made_in(year, None)), [].into());
    for (year, expected) in [(2021, Ownership::Shared), (2019, Ownership::Foreign)] {
        let mut object = made_in(year, Some(&owner("a")));
        let patch = sharer("a", 2020).release(&stored(&object));
        json_patch::merge(&mut object, &patch);
        assert_eq!(object["metadata"]["labels"], json!({}));
        assert_eq!(sharer("b", 2022).ownership(&stored(&object)), expected);
    }
}

fn definition(group: &str, versions: &[&str], fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|name| (*name, json!({}))).collect();
    let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}});
    let version = |name| json!({"name": name, "served": true, "schema": schema});
    json!({"metadata": {}, "spec": {"group": group, "versions": versions.iter().map(version).collect::<Value>()}})
}

#[test]
fn a_shared_crd_is_widened_and_never_narrowed() {
    let objection = |group, ownership, versions: &[&str], fields: &[&str]| {
        let live = stored(&definition(group, &["v1", "v2"], &["a", "b"]));
        crd::objection(&definition(group, versions, fields), &live, ownership).unwrap_or_default()
    };
    for (group, ownership) in [
        ("example.com", Ownership::Foreign),
        ("example.com", Ownership::Shared),
        ("snapshot.storage.k8s.io", Ownership::Sole),
    ] {
        assert!(objection(group, ownership, &["v1"], &["a", "b", "c"]).contains("v2"));
        assert!(objection(group, ownership, &["v1", "v2"], &["a", "c"]).ends_with(".spec.b"));
        assert_eq!(objection(group, ownership, &["v1", "v2"], &["a", "b", "c"]), "");
        let same = objection(group, ownership, &["v1", "v2"], &["a", "b"]);
        assert_eq!(same.is_empty(), ownership != Ownership::Foreign, "{same}");
    }
    assert_eq!(objection("example.com", Ownership::Sole, &["v2"], &["c"]), "");
}

#[test]
fn a_list_of_values_narrows_a_field_that_had_none() {
    let with = |values: &[&str]| {
        let mut crd = definition("example.com", &["v1"], &["a"]);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
            ["a"]["enum"] = json!(values);
        crd
    };
    for (narrow, wide) in [(with(&["x"]), with(&[])), (with(&["x"]), with(&["x", "y"]))] {
        assert_eq!(crd::objection(&wide, &stored(&narrow), Ownership::Foreign), None);
        assert!(
            crd::objection(&narrow, &stored(&wide), Ownership::Foreign)
                .unwrap()
                .ends_with(".spec.a")
        );
    }
}

#[test]
fn a_revert_keeps_a_version_that_objects_may_be_stored_in() {
    let mut live = definition("example.com", &["v1", "v2"], &[]);
    live["status"] = json!({"storedVersions": ["v1", "v2"]});
    let old = definition("example.com", &["v1"], &[]);
    assert!(
        crd::objection(&old, &stored(&live), Ownership::Sole).unwrap().contains("stored as v2")
    );
}

#[test]
fn a_snapshot_controller_goes_only_to_a_version_that_is_known_to_be_no_older() {
    let running = |version| {
        let container = json!({"image": format!("example.com/snapshot-controller{version}")});
        json!({"metadata": {}, "spec": {"template": {"spec": {"containers": [container]}}}})
    };
    for (live, wanted, is_setback) in [
        (":v8.2.0", ":v8.10.0", false),
        (":v8.2.0-eks-1", ":v8.2.0", false),
        (":v8.2.0", ":v6.3.3", true),
        ("@sha256:aa", ":v8.2.0", true),
        ("@sha256:aa", "@sha256:aa", false),
    ] {
        let setback = snapshot_controller::setback(&running(wanted), &stored(&running(live)));
        assert_eq!(setback.is_some(), is_setback, "{live} to {wanted}");
    }
    let mut stuck = running(":v8.40.0");
    stuck["status"] = json!({"replicas": 3, "updatedReplicas": 1});
    assert_eq!(snapshot_controller::setback(&running(":v8.4.0"), &stored(&stuck)), None);
}

#[test]
fn a_shared_role_gains_rules_and_loses_none() {
    let role = |names: &[&str]| json!({"metadata": {}, "rules": names.iter().map(|name| json!({"resources": [name]})).collect::<Value>()});
    let mut manifest = role(&["a", "c"]);
    snapshot_controller::keep_rights(&mut manifest, &stored(&role(&["a", "b"])));
    assert_eq!(manifest, role(&["a", "c", "b"]));
}
