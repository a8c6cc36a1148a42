//! Hive: its resources, the install-config validator, and the life cycle of a ClusterDeployment.

pub mod address_book;
pub mod api;
pub mod dns;
pub mod install_config;
pub mod machine;
pub mod report;
