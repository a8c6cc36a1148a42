//! The names that `${NAME}` placeholders may have.

/// The only variables that are taken from Plimsoll's own environment.
pub const IMAGE_VARIABLES: [&str; 9] = [
    "DRIVER_IMAGE",
    "PROVISIONER_IMAGE",
    "ATTACHER_IMAGE",
    "RESIZER_IMAGE",
    "SNAPSHOTTER_IMAGE",
    "LIVENESS_PROBE_IMAGE",
    "KUBE_RBAC_PROXY_IMAGE",
    "TOOLS_IMAGE",
    "NODE_DRIVER_REGISTRAR_IMAGE",
];

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(is_name_byte)
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
