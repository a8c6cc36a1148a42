//! Other URLs for a cloud's services, as AWS and IBM Cloud take them.

use serde::Deserialize;

use crate::hive::install_config::field::{List, Text};
use crate::hive::install_config::forms::{Faults, each, required, table, unique};

#[derive(Deserialize)]
pub struct ServiceEndpoint {
    name: Text,
    url: Text,
}

pub fn check(endpoints: &List<ServiceEndpoint>, check_url: impl Fn(&Text) -> Faults) -> Faults {
    table([
        unique(endpoints.iter().map(|endpoint| &endpoint.name)),
        each(endpoints, |endpoint| required(&endpoint.name, "the service").warn()),
        each(endpoints, |endpoint| check_url(&endpoint.url)),
    ])
}
