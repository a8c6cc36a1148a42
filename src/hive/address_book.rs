//! Which clusters share a virtual IP, a BMC or a MAC address.

use std::collections::HashMap;

use super::install_config::Address;
use crate::model::finding::Finding;

struct Holder {
    namespace: String,
    name: String,
    addresses: Vec<(String, Address)>,
}

#[derive(Default)]
pub struct AddressBook(Vec<Holder>);

impl AddressBook {
    /// Only those in the same namespace are told the holder's `name`.
    pub fn add(&mut self, namespace: &str, name: String, addresses: Vec<(String, Address)>) {
        self.0.push(Holder { namespace: namespace.to_owned(), name, addresses });
    }

    /// The findings of each holder, in the order in which they were added.
    pub fn findings(&self) -> Vec<Vec<Finding>> {
        let mut holders = HashMap::<&Address, HashMap<&str, Vec<usize>>>::new();
        for (index, holder) in self.0.iter().enumerate() {
            for (_, address) in &holder.addresses {
                let neighbours =
                    holders.entry(address).or_default().entry(&holder.namespace).or_default();
                if neighbours.last() != Some(&index) {
                    neighbours.push(index);
                }
            }
        }
        let other = |index: usize, namespace: &str, address: &Address| {
            let by_namespace = holders.get(address)?;
            let neighbour = by_namespace.get(namespace)?.iter().find(|other| **other != index);
            match neighbour {
                Some(&neighbour) => Some(self.0.get(neighbour)?.name.as_str()),
                None => (by_namespace.len() > 1).then_some(ELSEWHERE),
            }
        };
        let findings = self.0.iter().enumerate().map(|(index, holder)| {
            let shared = holder.addresses.iter().filter_map(|(field, address)| {
                Some(Finding::warn(
                    field,
                    message(address, other(index, &holder.namespace, address)?),
                ))
            });
            shared.collect()
        });
        findings.collect()
    }
}

/// Whoever reads a finding may have no right to know what another namespace holds.
pub const ELSEWHERE: &str = "a cluster in another namespace";

fn message(address: &Address, other: &str) -> String {
    match address {
        Address::VirtualIp(ip) => {
            format!("{ip} is also a VIP of {other}; change one, unless their networks are apart")
        }
        Address::Bmc(_) => format!("{other} has this BMC too; give each cluster its own machines"),
        Address::Mac(_) => {
            format!("{other} has this MAC address too; give each cluster its own machines")
        }
    }
}
