//! Feature sets and gates, and the small settings that came with some release.

use std::ops::RangeInclusive;

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::forms::{
    Faults, each, fault, needs, one_of_so_far, only_with, range, selected_by, table,
};
use crate::hive::install_config::platforms::cluster::{FALSE, TRUE};

/// Up to an AWS jumbo frame, less OVN's 100 bytes of overhead.
const MTU: RangeInclusive<u32> = 1000..=8901;
const FEATURE_SETS: [&str; 3] = ["TechPreviewNoUpgrade", "DevPreviewNoUpgrade", "CustomNoUpgrade"];

pub fn check(config: &InstallConfig) -> Faults {
    let InstallConfig { feature_set: set, feature_gates: gates, os_image_stream: stream, .. } =
        config;
    let mtu = &config.networking.cluster_network_mtu;
    let is_switch = |gate: &str| {
        gate.split_once('=')
            .is_some_and(|(_, value)| TRUE.contains(&value) || FALSE.contains(&value))
    };
    let is_single_node_on_metal =
        config.platform.baremetal.is_some() && config.replicas().control_plane == 1;
    table([
        fault(&set.path, "only OKD's installer takes it; on OpenShift, remove it")
            .when(set.is("OKD"))
            .warn()
            .or(one_of_so_far(set, &FEATURE_SETS)),
        only_with(gates, set.is("CustomNoUpgrade"), "featureSet: CustomNoUpgrade").warn(),
        each(gates, |it| fault(&it.path, "must be Name=true or Name=false").when(!is_switch(it)))
            .warn(),
        only_with(
            mtu,
            config.platform.aws.is_some() && config.networking.is_ovn(),
            "aws and OVNKubernetes",
        )
        .or(range(mtu, MTU).when(mtu.is_set))
        .warn(),
        one_of_so_far(&config.cpu_partitioning_mode, &["None", "AllNodes"]).warn(),
        one_of_so_far(stream, &["rhel-9", "rhel-10"]),
        only_with(
            &config.bootstrap_in_place,
            !is_single_node_on_metal,
            "platform none or external",
        )
        .warn(),
        signer_key(config),
    ])
}

fn signer_key(config: &InstallConfig) -> Faults {
    let key = &config.pki.signer_certificates.key;
    let (size, curve) = (&key.rsa.key_size, &key.ecdsa.curve);
    table([
        config.gates().preview(&config.pki, "ConfigurablePKI"),
        needs(&config.pki, &key.algorithm).warn(),
        one_of_so_far(&key.algorithm, &["RSA", "ECDSA"]),
        selected_by(&key.rsa, &key.algorithm, "RSA"),
        selected_by(&key.ecdsa, &key.algorithm, "ECDSA"),
        fault(&size.path, "must be a multiple of 1024, from 2048 to 8192")
            .when(key.rsa.is_set && (!(2048..=8192).contains(&**size) || **size % 1024 != 0)),
        needs(&key.ecdsa, curve),
        one_of_so_far(curve, &["P256", "P384", "P521"]),
    ])
}
