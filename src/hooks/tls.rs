//! OpenShift's TLS security profiles, as Go programs take them on their command lines.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::cluster::TlsProfile::{self, Intermediate, Modern, Old};
use crate::model::meta::null_as_default;

/// Each cipher's OpenSSL name, its IANA name, and the strictest profile that has it.
const CIPHERS: &[(&str, &str, Option<TlsProfile>)] = &[
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256", Some(Modern)),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384", Some(Modern)),
    ("TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256", Some(Modern)),
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        Some(Intermediate),
    ),
    ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", Some(Intermediate)),
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        Some(Intermediate),
    ),
    ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", Some(Intermediate)),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
        Some(Intermediate),
    ),
    (
        "ECDHE-RSA-CHACHA20-POLY1305",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
        Some(Intermediate),
    ),
    ("ECDHE-ECDSA-AES128-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256", Some(Old)),
    ("ECDHE-RSA-AES128-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256", Some(Old)),
    ("ECDHE-ECDSA-AES128-SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", Some(Old)),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", Some(Old)),
    ("ECDHE-ECDSA-AES256-SHA", "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", Some(Old)),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", Some(Old)),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256", Some(Old)),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384", Some(Old)),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256", Some(Old)),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA", Some(Old)),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA", Some(Old)),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA", Some(Old)),
    ("ECDHE-RSA-DES-CBC3-SHA", "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA", None),
];

const DEFAULT_MIN_VERSION: &str = "VersionTLS12";

/// The values of `TLS_MIN_VERSION` and `TLS_CIPHER_SUITES`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TlsSettings {
    pub min_version: String,
    pub cipher_suites: String,
}

impl TlsProfile {
    pub fn settings(self) -> &'static TlsSettings {
        static OLD: LazyLock<TlsSettings> = LazyLock::new(|| Old.spell_out("VersionTLS10"));
        static INTERMEDIATE: LazyLock<TlsSettings> =
            LazyLock::new(|| Intermediate.spell_out(DEFAULT_MIN_VERSION));
        static MODERN: LazyLock<TlsSettings> = LazyLock::new(|| Modern.spell_out("VersionTLS13"));
        match self {
            Old => &OLD,
            Intermediate => &INTERMEDIATE,
            Modern => &MODERN,
        }
    }

    fn spell_out(self, min_version: &str) -> TlsSettings {
        let ciphers = CIPHERS
            .iter()
            .filter(|(_, _, strictest)| *strictest >= Some(self))
            .map(|(_, iana, _)| *iana);
        TlsSettings {
            min_version: min_version.to_owned(),
            cipher_suites: ciphers.collect::<Vec<_>>().join(","),
        }
    }
}

/// OpenShift's APIServer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiServer {
    #[serde(deserialize_with = "null_as_default")]
    spec: ApiServerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiServerSpec {
    #[serde(deserialize_with = "null_as_default")]
    tls_security_profile: SecurityProfile,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecurityProfile {
    r#type: String,
    custom: Option<CustomProfile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CustomProfile {
    #[serde(deserialize_with = "null_as_default")]
    ciphers: Vec<String>,
    #[serde(rename = "minTLSVersion")]
    min_version: String,
}

impl ApiServer {
    pub fn into_settings(self) -> TlsSettings {
        let profile = self.spec.tls_security_profile;
        match (profile.r#type.as_str(), profile.custom) {
            ("Old", _) => Old.settings().clone(),
            ("Modern", _) => Modern.settings().clone(),
            ("Custom", Some(CustomProfile { ciphers, min_version })) => {
                let iana = |name: &String| {
                    CIPHERS.iter().find(|(openssl, ..)| openssl == name).map(|(_, iana, _)| *iana)
                };
                TlsSettings {
                    min_version: if min_version.is_empty() {
                        DEFAULT_MIN_VERSION.to_owned()
                    } else {
                        min_version
                    },
                    cipher_suites: ciphers.iter().filter_map(iana).collect::<Vec<_>>().join(","),
                }
            }
            _ => Intermediate.settings().clone(),
        }
    }
}
