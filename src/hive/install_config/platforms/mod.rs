//! One file for each platform: the types of its block and its machine pools, and tables of checks.
//!
//! A field whose name starts with `_` is only checked for its type.

pub mod aws;
pub mod azure;
pub mod baremetal;
pub mod cluster;
pub mod gcp;
pub mod ibmcloud;
pub mod nutanix;
pub mod on_premises;
pub mod openstack;
mod service_endpoints;
pub mod vsphere;
