//! `driver-spec`: refuses a driver resource that could not run.

use kube::api::DynamicObject;

use crate::driver::object::LiveExt;
use crate::driver::owner::{DriverKind, Owner};
use crate::driver::{self, ibm};
use crate::model::finding::Finding;
use crate::model::json::at;
use crate::model::meta::MetaOnly;
use crate::model::{Key, Selection};
use crate::rules::{Context, Halt, Lookup, Outcome, Verdict};

pub fn spec(cx: &Context) -> Outcome {
    let sent: DynamicObject = cx.object()?;
    let Some(stored) = cx.old_object::<DynamicObject>()? else { return whole_spec(cx) };
    let Some(kind) = DriverKind::of(&sent.id()) else { return Ok(Verdict::default()) };
    // A resource that was stored before these checks can still be annotated, and get its finalizer.
    if at(&stored.data, "/spec") == at(&sent.data, "/spec") {
        return Ok(Verdict::default());
    }
    let mut findings = driver::check(kind, &sent, allowed(cx));
    findings.retain(|finding| finding.field != "metadata.name");
    Ok(findings.into())
}

/// Every check, for a resource that is new or is being audited.
pub fn whole_spec(cx: &Context) -> Outcome {
    let resource: DynamicObject = cx.object()?;
    let Some(kind) = DriverKind::of(&resource.id()) else { return Ok(Verdict::default()) };
    let mut findings = driver::check(kind, &resource, allowed(cx));
    let owner = Owner { kind, key: Key::new(&cx.request.namespace, &cx.request.name) };
    findings.extend(ibm::misplaced(&owner, &cx.config.drivers.ibm));
    if let Some(rival) = rival(cx, &owner)? {
        let message = format!("{rival} is for the same driver; keep one of the two");
        findings.push(Finding::deny("metadata.name", message));
    }
    Ok(findings.into())
}

fn allowed<'a>(cx: &Context<'a>) -> &'a [String] {
    &cx.config.drivers.allowed_registries
}

/// Another resource for the same driver. The two would share a CSIDriver, selectors and host ports.
fn rival(cx: &Context, owner: &Owner) -> Result<Option<Owner>, Halt> {
    let kinds: &[DriverKind] = match owner.kind {
        DriverKind::HostDefiner => &[DriverKind::HostDefiner],
        _ if owner.csi_driver() == Some(ibm::DRIVER) => {
            &[DriverKind::IbmBlockCsi, DriverKind::Managed]
        }
        // Its name is the driver's, which the API server keeps unique.
        _ => &[],
    };
    for &kind in kinds {
        let others: Vec<MetaOnly> =
            cx.readable(Lookup::List(kind.resource(), Selection::default()))?;
        let rival = others
            .into_iter()
            .map(|MetaOnly { metadata }| Owner {
                kind,
                key: Key::new(metadata.namespace, metadata.name),
            })
            .find(|other| other != owner && other.csi_driver() == owner.csi_driver());
        if rival.is_some() {
            return Ok(rival);
        }
    }
    Ok(None)
}
