//! The names of the objects that are derived from a ClusterDeployment. They match Hive's, so
//! either controller can take over the other's clusters.

use crate::hive::api::ClusterDeployment;

const LIMIT: usize = 63;
/// A hash and the dash before it.
const HASH: usize = 9;

/// `base-suffix`, with a hash in place of what does not fit in a label value.
pub(super) fn short(base: &str, suffix: &str) -> String {
    let whole = format!("{base}-{suffix}");
    if whole.len() <= LIMIT {
        return whole;
    }
    let head = |bytes| base.split_at(base.floor_char_boundary(bytes)).0;
    match (LIMIT - HASH - 1).checked_sub(suffix.len()) {
        Some(room) => format!("{}-{:08x}-{suffix}", head(room), fnv1a(base)),
        None => format!("{}-{:08x}", head(LIMIT - HASH), fnv1a(&whole)),
    }
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

pub(super) fn install_logs(cd: &ClusterDeployment) -> String {
    short(cd.name(), "install-logs")
}

pub(super) fn image_set_job(cd: &ClusterDeployment) -> String {
    short(cd.name(), "imageset")
}

pub(super) fn merged_pull_secret(cd: &ClusterDeployment) -> String {
    short(cd.name(), "merged-pull-secret")
}

pub(super) fn zone(cd: &ClusterDeployment) -> String {
    short(cd.name(), "zone")
}

pub(super) fn assumed_role_secret(cd: &ClusterDeployment) -> String {
    format!("{}-aws-assume-role-config", cd.name())
}

/// Hive ends this name with five random characters. Here they follow from the UID, so an attempt
/// cannot be created twice, yet a new ClusterDeployment of the same name gets new names.
pub(super) fn provision(cd: &ClusterDeployment, attempt: i64) -> String {
    let tag = fnv1a(cd.metadata.uid.as_deref().unwrap_or_default()) >> 12;
    short(cd.name(), &format!("{attempt}-{tag:05x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_those_that_hive_derives() {
        let long = "production-openshift-cluster-us-east-1-payments-team-blue";
        let logs = |name: &str| {
            let mut cd = ClusterDeployment::default();
            cd.metadata.name = Some(name.to_owned());
            install_logs(&cd)
        };
        assert_eq!(logs("mycluster"), "mycluster-install-logs");
        assert_eq!(logs(&"a".repeat(50)), "a".repeat(50) + "-install-logs");
        assert_eq!(logs(&"a".repeat(51)), "a".repeat(41) + "-3f3248b2-install-logs");
        assert_eq!(logs(long), "production-openshift-cluster-us-east-1-pa-158e9dda-install-logs");
        assert_eq!(
            short(long, "merged-pull-secret"),
            "production-openshift-cluster-us-eas-158e9dda-merged-pull-secret"
        );
    }

    #[test]
    fn a_suffix_that_leaves_no_room_is_hashed_with_the_base() {
        assert_eq!(fnv1a("a"), 0xe40c_292c);
        let (base, suffix) = ("b".repeat(60), "s".repeat(54));
        let hash = fnv1a(&format!("{base}-{suffix}"));
        assert_eq!(short(&base, &suffix), format!("{}-{hash:08x}", "b".repeat(54)));
    }
}
