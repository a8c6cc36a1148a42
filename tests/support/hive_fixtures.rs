//! Hive's objects, built from `tests/fixtures/hive-rules`.

use std::path::Path;

use serde_json::{Value, json};

use super::{Sandbox, documents, fixture, in_repository};

/// The image that the messages in `hive-rules/signatures` are about.
pub const SIGNED: &str =
    "example.com/release@sha256:1111111111111111111111111111111111111111111111111111111111111111";

/// Stands for every credential in the fixtures.
pub const PASSWORD: &str = "hunter2";

pub fn install_config() -> String {
    fixture("hive-rules/install-config.yaml")
}

/// A valid one that uses much of its platform's block.
pub fn platform_install_config(platform: &str) -> Value {
    documents(&fixture(&format!("install-configs/{platform}.yaml"))).remove(0)
}

/// In the wrong region, and with its machine network inside the cluster network.
pub fn faulty_install_config() -> String {
    install_config().replace("us-east-1", "eu-west-1").replace("10.0.0.0/16", "10.128.0.0/16")
}

pub fn secret(name: &str, key: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: value}})
}

pub fn config_secret(install_config: &str) -> Value {
    secret("config", "install-config.yaml", install_config)
}

/// A valid ClusterDeployment, after a merge patch in YAML.
pub fn deployment(patch: &str) -> Value {
    let mut deployment = documents(&fixture("hive-rules/cluster-deployment.yaml")).remove(0);
    json_patch::merge(&mut deployment, &documents(patch)[0]);
    deployment
}

pub fn image_set(image: &str) -> Value {
    json!({
        "apiVersion": "hive.openshift.io/v1",
        "kind": "ClusterImageSet",
        "metadata": {"name": "release"},
        "spec": {"releaseImage": image},
    })
}

pub fn keyring(name: &str) -> String {
    fixture(&format!("hive-rules/signatures/{name}.asc"))
}

pub fn signature(name: &str) -> Vec<u8> {
    std::fs::read(in_repository(&format!("tests/fixtures/hive-rules/signatures/{name}.sig")))
        .unwrap()
}

/// Puts `blob` in the sandbox's store as the first signature of `image`, and returns the store's URL.
pub fn store(sandbox: &Sandbox, image: &str, blob: &[u8]) -> String {
    let (_, digest) = image.split_once('@').unwrap();
    sandbox.write(&format!("store/{}/signature-1", digest.replace(':', "=")), blob);
    file_url(&sandbox.path("store"))
}

pub fn file_url(path: &Path) -> String {
    url::Url::from_file_path(path).unwrap().into()
}

/// A store that takes connections and never answers, for as long as the listener lives.
pub fn hanging_store() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://reader:{PASSWORD}@{}", listener.local_addr().unwrap());
    (listener, url)
}

/// The ConfigMap `trust`, with one keyring and one store.
pub fn trust(namespace: &str, keyring: &str, store: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "trust", "namespace": namespace},
        "data": {"verifier-public-key-ours": keyring, "store-ours": store},
    })
}
