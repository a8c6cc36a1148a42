//! Azure's machine pools.

use serde::Deserialize;

use crate::hive::install_config::field::{Field, List, Text, Unchecked};
use crate::hive::install_config::forms::{
    Faults, each, fault, needs, one_of, one_of_so_far, only_with, range, required, selected_by,
    spelt, table, unique_by,
};
use crate::hive::install_config::platforms::cluster::{Cluster, Machines, Role, SWITCH};
use crate::hive::install_config::syntax::Syntax;
use crate::hive::report::Quoted;

const DISK_TYPES: [&str; 3] = ["Premium_LRS", "StandardSSD_LRS", "Standard_LRS"];
const CONFIDENTIAL: &str = "ConfidentialVM";
const TRUSTED: &str = "TrustedLaunch";
const WHOLE_DISK: &str = "DiskWithVMGuestState";

pub static RESOURCE_GROUP: Syntax = Syntax::pattern(
    "a resource group's name: up to 90 letters, digits and _ - ( ) ., with no dot last",
    r"[\w().-]{0,89}[\w()-]",
);
static SUBSCRIPTION: Syntax = Syntax::pattern(
    "a subscription's ID, which is a UUID",
    "(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
);
static ENCRYPTION_SET: Syntax =
    Syntax::pattern("an encryption set's name: up to 80 letters, digits, _ and -", r"[\w-]{1,80}");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    encryption_at_host: Field<bool>,
    os_disk: OsDisk,
    #[serde(rename = "ultraSSDCapability")]
    ultra_ssd: Text,
    vm_networking_type: Text,
    boot_diagnostics: Field<BootDiagnostics>,
    os_image: OsImage,
    settings: Field<Security>,
    identity: Field<Identity>,
    data_disks: List<DataDisk>,
    _zones: Vec<String>,
    _type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OsDisk {
    #[serde(rename = "diskSizeGB")]
    size: Field<i32>,
    disk_type: Text,
    disk_encryption_set: Field<EncryptionSet>,
    security_profile: Field<DiskSecurity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EncryptionSet {
    subscription_id: Text,
    resource_group: Text,
    name: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiskSecurity {
    security_encryption_type: Text,
    _disk_encryption_set: EncryptionSet,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BootDiagnostics {
    r#type: Text,
    resource_group: Text,
    storage_account_name: Text,
}

#[derive(Deserialize)]
struct OsImage {
    plan: Text,
    publisher: Text,
    offer: Text,
    sku: Text,
    version: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Security {
    #[serde(rename = "securityType")]
    kind: Text,
    #[serde(rename = "confidentialVM")]
    confidential_vm: Field<Firmware>,
    trusted_launch: Field<Firmware>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Firmware {
    uefi_settings: Field<Uefi>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Uefi {
    secure_boot: Text,
    #[serde(rename = "virtualizedTrustedPlatformModule")]
    tpm: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    r#type: Text,
    user_assigned_identities: List<AssignedIdentity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AssignedIdentity {
    _name: String,
    _subscription: String,
    _resource_group: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataDisk {
    name_suffix: Text,
    #[serde(rename = "diskSizeGB")]
    size: Field<i32>,
    lun: Field<i32>,
    _managed_disk: Unchecked,
    _caching_type: String,
}

/// Azure Stack Hub catches up with Azure over time, so this only warns.
pub fn not_on_stack<T>(field: &Field<T>) -> Faults {
    fault(&field.path, "is not supported on Azure Stack Hub; remove it").when(field.is_set).warn()
}

pub fn check(machines: &Machines<Pool>, is_stack: bool, cluster: &Cluster) -> Faults {
    let pool = machines.own;
    let OsDisk { size, disk_type, disk_encryption_set: keys, .. } = &pool.os_disk;
    let (diagnostics, identity) = (&pool.boot_diagnostics, &pool.identity);
    let assigned = &identity.user_assigned_identities;
    let OsImage { plan, publisher, offer, sku, version } = &pool.os_image;
    let image = [publisher, offer, sku, version];
    let on_stack = table([
        range(size, 128..=1023).when(**size > 0).warn(),
        not_on_stack(&pool.encryption_at_host),
        not_on_stack(keys),
        not_on_stack(&pool.settings),
        not_on_stack(&diagnostics.r#type).when(diagnostics.r#type.is("Managed")),
    ]);
    table([
        range(size, 0..),
        one_of_so_far(disk_type, &DISK_TYPES),
        fault(&disk_type.path, "Standard_LRS is too slow for the control plane; use Premium_LRS")
            .when(disk_type.is("Standard_LRS") && machines.role.reaches_control_plane()),
        table([
            // Older releases take the subscription from the credentials.
            spelt(&keys.subscription_id, &SUBSCRIPTION).warn_if(!keys.subscription_id.is_set),
            spelt(&keys.resource_group, &RESOURCE_GROUP),
            spelt(&keys.name, &ENCRYPTION_SET),
        ])
        .when(keys.is_set),
        one_of(&pool.ultra_ssd, SWITCH),
        one_of_so_far(&pool.vm_networking_type, &["Accelerated", "Basic"]),
        needs(diagnostics, &diagnostics.r#type),
        one_of(&diagnostics.r#type, &["Disabled", "Managed", "UserManaged"]),
        selected_by(&diagnostics.resource_group, &diagnostics.r#type, "UserManaged"),
        selected_by(&diagnostics.storage_account_name, &diagnostics.r#type, "UserManaged"),
        one_of(plan, &["WithPurchasePlan", "NoPurchasePlan"]),
        table(image.map(|part| required(part, "publisher, offer, sku and version together")))
            .when(plan.is_set || image.iter().any(|part| part.is_set)),
        needs(identity, &identity.r#type),
        one_of_so_far(&identity.r#type, &["None", "UserAssigned"]),
        only_with(assigned, identity.r#type.is("UserAssigned"), "type: UserAssigned"),
        cluster
            .gates
            .preview(assigned, "MachineAPIMigration")
            .when(assigned.len() > 1 && machines.role.reaches_control_plane()),
        security(machines),
        data_disks(machines, cluster),
        on_stack.when(is_stack),
    ])
}

fn security(machines: &Machines<Pool>) -> Faults {
    let settings = machines.get(|pool| &pool.settings);
    let encryption = &machines.get(|pool| &pool.os_disk.security_profile).security_encryption_type;
    let at_host = machines.get(|pool| &pool.encryption_at_host);
    let Security { kind, confidential_vm: confidential, trusted_launch: trusted } = &**settings;
    let (guarded, measured) = (&confidential.uefi_settings, &trusted.uefi_settings);
    let needed = |path: &str, is_set: bool| {
        fault(path, format!("is required with securityType: {}; set it", **kind)).when(!is_set)
    };
    let if_confidential = table([
        needed(&encryption.path, encryption.is_set),
        one_of_so_far(encryption, &["VMGuestStateOnly", WHOLE_DISK]),
        needed(&guarded.path, guarded.is_set),
        one_of(&guarded.tpm, &["Enabled"]),
        one_of(&guarded.secure_boot, &["Enabled"]).when(encryption.is(WHOLE_DISK)),
        fault(&at_host.path, format!("cannot go with {WHOLE_DISK}; remove it"))
            .when(at_host.is_set && encryption.is(WHOLE_DISK)),
    ]);
    let if_neither = table([
        only_with(encryption, false, "settings.securityType: ConfidentialVM"),
        only_with(measured, false, "securityType: TrustedLaunch")
            .when(measured.secure_boot.is("Enabled") || measured.tpm.is("Enabled")),
    ]);
    match kind.as_str() {
        CONFIDENTIAL => if_confidential,
        TRUSTED => table([
            needed(&trusted.path, trusted.is_set),
            one_of(&measured.secure_boot, SWITCH).warn(),
            one_of(&measured.tpm, SWITCH).warn(),
        ]),
        _ => table([one_of_so_far(kind, &[CONFIDENTIAL, TRUSTED]).warn(), if_neither]),
    }
}

fn data_disks(machines: &Machines<Pool>, cluster: &Cluster) -> Faults {
    let (disks, ids) = (&machines.own.data_disks, &machines.disk_ids);
    let set_up = table([
        fault(
            &disks.path,
            format!("has {} for the {} of diskSetup; add the others", disks.len(), ids.len()),
        )
        .when(disks.len() < ids.len()),
        each(disks, |disk| {
            table([
                required(&disk.lun, "the disk's LUN").when(!disk.lun.is_written),
                range(&disk.lun, 0..=63),
                required(&disk.size, "its size").or(range(&disk.size, 1..)),
            ])
        }),
        unique_by(
            disks.iter().filter(|disk| disk.lun.is_written).map(|disk| (&disk.lun, *disk.lun)),
        ),
        table(disks.iter().zip(ids).filter_map(|(disk, id)| Some((disk, (*id)?))).map(
            |(disk, id)| {
                fault(&disk.name_suffix.path, format!("must be {}, as {} is", Quoted(id), id.path))
                    .when(!disk.name_suffix.is(id))
            },
        )),
    ]);
    table([
        cluster.gates.preview(disks, "AzureMultiDisk"),
        only_with(disks, machines.role != Role::Default, "controlPlane and compute").warn(),
        set_up.when(disks.is_set && !ids.is_empty()),
    ])
}
