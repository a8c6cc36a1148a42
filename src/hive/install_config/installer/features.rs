//! Feature gates and the cluster network's MTU. Both depend on the release, so they only warn.

use std::ops::RangeInclusive;

use crate::hive::install_config::document::InstallConfig;
use crate::hive::report::Report;

/// Up to an AWS jumbo frame, less OVN's 100 bytes of overhead.
const MTU: RangeInclusive<u32> = 1000..=8901;

/// What Go's `strconv.ParseBool` takes.
const BOOLEANS: [&str; 12] =
    ["1", "t", "T", "true", "TRUE", "True", "0", "f", "F", "false", "FALSE", "False"];

pub fn check(config: &InstallConfig, report: &mut Report) {
    if !config.feature_gates.is_empty() && config.feature_set != "CustomNoUpgrade" {
        report.warn("featureGates", "goes only with featureSet: CustomNoUpgrade");
    }
    for (index, gate) in config.feature_gates.iter().enumerate() {
        if !gate.split_once('=').is_some_and(|(_, value)| BOOLEANS.contains(&value)) {
            report.warn(format!("featureGates[{index}]"), "must be Name=true or Name=false");
        }
    }

    let problem = match config.networking.cluster_network_mtu {
        0 => return,
        _ if config.platform.aws.is_none() || !config.networking.is_ovn() => {
            "can be set only on aws with OVNKubernetes".to_owned()
        }
        mtu if !MTU.contains(&mtu) => {
            format!("{mtu} is out of range; use {} to {}", MTU.start(), MTU.end())
        }
        _ => return,
    };
    report.warn("networking.clusterNetworkMTU", problem);
}
