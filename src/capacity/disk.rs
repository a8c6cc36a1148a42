//! Which classes draw on the same storage, and what their published `capacity` means.
//!
//! A provisioner publishes one pool for each class, so a disk that serves two classes appears twice.

use std::collections::BTreeMap;

use super::identity::fingerprint;

/// Parameters that choose a file system or how it is made, in lower case.
const FILE_SYSTEM_KEYS: [&str; 5] =
    ["fstype", "mkfsparams", "mkfsoptions", "formatoptions", "mountoptions"];

/// Equal for the classes whose volumes come from the same storage on each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Disk(u64);

/// What a pool's `capacity` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// Taken for a total, but not trusted so far as to hold a pod that fits nowhere.
    Unknown,
    /// All the space that is left.
    Total,
    /// The largest volume that can be made. It says nothing of a second.
    Largest,
}

/// The disk and the figure of a class, from its `plimsoll.dev/pool` and its driver's habits.
pub fn describe(
    driver: &str,
    parameters: &BTreeMap<String, String>,
    pool: Option<&str>,
) -> (Disk, Figure) {
    let (own_key, figure) = by_driver(driver, parameters);
    let identity = match (pool, own_key) {
        (Some(pool), _) => format!("pool {pool}"),
        (None, Some(key)) => format!("key {key}"),
        (None, None) => {
            let chooses_storage = |key: &str| {
                !key.starts_with("csi.storage.k8s.io/")
                    && !FILE_SYSTEM_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
            };
            let kept = parameters.iter().filter(|(key, _)| chooses_storage(key));
            format!("{:?}", kept.collect::<Vec<_>>())
        }
    };
    (Disk(fingerprint(&format!("{driver} {identity}"))), figure)
}

/// The value by which a known driver chooses its storage, and what its `GetCapacity` returns.
fn by_driver<'a>(
    driver: &str,
    parameters: &'a BTreeMap<String, String>,
) -> (Option<&'a str>, Figure) {
    // OpenEBS reads its keys in any case.
    let parameter = |name: &str| {
        let found = parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    };
    // A thin volume takes no space when it is made.
    let unless_thin = |thin: bool| if thin { Figure::Largest } else { Figure::Total };
    match driver {
        "topolvm.io" | "topolvm.cybozu.com" => {
            (Some(parameter(&format!("{driver}/device-class")).unwrap_or_default()), Figure::Total)
        }
        "local.csi.openebs.io" => match parameter("volgroup") {
            Some(group) => (Some(group), unless_thin(parameter("thinprovision") == Some("yes"))),
            // The largest of the groups that match `vgpattern`.
            None => (None, Figure::Largest),
        },
        "zfs.csi.openebs.io" => {
            let pool = parameter("poolname").and_then(|dataset| dataset.split('/').next());
            // Unless told otherwise, a zvol reserves its space and a dataset does not.
            let is_dataset = parameter("fstype") == Some("zfs");
            let thin = parameter("thinprovision");
            (pool, unless_thin(if is_dataset { thin != Some("no") } else { thin == Some("yes") }))
        }
        // The largest disk or the sum of all, by release. Replicas may be on other nodes too.
        "driver.longhorn.io" => (None, Figure::Largest),
        _ => (None, Figure::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A class as `DRIVER KEY=VALUE...`, where the key `pool` stands for the annotation.
    fn class(words: &str) -> (Disk, Figure) {
        let mut words = words.split(' ');
        let driver = words.next().unwrap();
        let pairs = words.map(|word| word.split_once('=').unwrap());
        let mut parameters: BTreeMap<_, _> = pairs.map(|(k, v)| (k.into(), v.into())).collect();
        let pool: Option<String> = parameters.remove("pool");
        describe(driver, &parameters, pool.as_deref())
    }

    #[test]
    fn classes_share_a_disk_by_annotation_parameters_or_their_drivers_own_key() {
        for (a, b, shared) in [
            ("any vg=a fsType=xfs", "any vg=a csi.storage.k8s.io/fstype=ext4", true),
            ("any vg=a", "any vg=b", false),
            ("any", "other", false),
            ("any vg=a pool=x", "any vg=b pool=x", true),
            ("any pool=x", "any pool=y", false),
            ("any pool=x", "other pool=x", false),
            (
                "topolvm.io topolvm.io/device-class=a x=1",
                "topolvm.io topolvm.io/device-class=a",
                true,
            ),
            ("topolvm.io topolvm.io/device-class=a", "topolvm.io", false),
            ("local.csi.openebs.io volGroup=a shared=yes", "local.csi.openebs.io volgroup=a", true),
            ("zfs.csi.openebs.io poolname=z/a", "zfs.csi.openebs.io poolname=z/b", true),
        ] {
            assert_eq!(class(a).0 == class(b).0, shared, "{a} and {b}");
        }
    }

    #[test]
    fn known_drivers_have_the_figure_that_their_source_gives() {
        for (words, figure) in [
            ("any", Figure::Unknown),
            ("topolvm.io", Figure::Total),
            ("local.csi.openebs.io volgroup=a", Figure::Total),
            ("local.csi.openebs.io volgroup=a thinProvision=yes", Figure::Largest),
            ("local.csi.openebs.io vgpattern=nvme.*", Figure::Largest),
            ("zfs.csi.openebs.io fstype=ext4", Figure::Total),
            ("zfs.csi.openebs.io fstype=zfs", Figure::Largest),
            ("zfs.csi.openebs.io fstype=zfs thinprovision=no", Figure::Total),
            ("driver.longhorn.io", Figure::Largest),
        ] {
            assert_eq!(class(words).1, figure, "{words}");
        }
    }
}
