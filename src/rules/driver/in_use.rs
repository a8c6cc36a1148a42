//! `driver-in-use`: names what still needs a driver whose resource or CSIDriver is being deleted.

use kube::api::DynamicObject;

use crate::driver::object::LiveExt;
use crate::driver::observation::{NAMED, listed};
use crate::driver::owner::{DriverKind, FORCE_REMOVAL, Owner, is_forced};
use crate::driver::usage;
use crate::model::finding::Finding;
use crate::model::{Key, ObjectId};
use crate::rules::{Answer, Context, Fetched, Halt, Lookup, Outcome, Verdict};

pub fn in_use(cx: &Context) -> Outcome {
    // A deletion of a whole collection names no object, but each review has its `oldObject`.
    let Some(object) = cx.old_object::<DynamicObject>()? else { return Ok(Verdict::default()) };
    let (id, key) = (object.id(), Key::of(&object.metadata));
    let owner = DriverKind::of(&id).map(|kind| Owner { kind, key });
    let Some(driver) = owner.as_ref().map_or(Some(id.name.as_str()), Owner::csi_driver) else {
        return Ok(Verdict::default());
    };
    let Some(users) = listed(users(cx, driver)?, ", ") else { return Ok(Verdict::default()) };
    let in_use = format!("{driver} is still used by {users}");
    Ok(if is_forced(&object) || owner_is_forced(cx, &object)? {
        Finding::warn("", format!("{in_use}; removal is forced, so none can be mounted or deleted"))
    } else {
        Finding::deny(
            "",
            format!("{in_use}; delete those first, or annotate with {FORCE_REMOVAL}=true"),
        )
    }
    .into())
}

pub fn users(cx: &Context, driver: &str) -> Result<Vec<ObjectId>, Halt> {
    let mut users = Vec::new();
    for resource in usage::USERS {
        if users.len() > NAMED {
            break;
        }
        if let Answer::Keys(keys) = cx.answer(Lookup::DriverUsers(resource, driver.to_owned()))? {
            users.extend(keys.iter().map(|key| resource.at(&key.namespace, &key.name)));
        }
    }
    Ok(users)
}

/// A forced removal must get past this rule when it comes to the CSIDriver.
fn owner_is_forced(cx: &Context, object: &DynamicObject) -> Result<bool, Halt> {
    let Some(owner) = Owner::of(object) else { return Ok(false) };
    let resource = cx.fetch_if_allowed::<DynamicObject>(owner.kind.resource(), &owner.key)?;
    Ok(matches!(resource, Fetched::Found(resource) if is_forced(&resource)))
}
