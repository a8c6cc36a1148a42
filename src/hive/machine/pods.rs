//! The two pods that run Hive's `hiveutil`. Names, paths and variables are those it expects.

use serde_json::{Value, json};

use super::requirements::{InstallConfig, Release};
use super::walk::Walk;
use super::{installer, names, ownership};
use crate::hive::api::cluster_deployment::Provisioning;
use crate::hive::api::platform::Provider;
use crate::hive::api::{ClusterDeployment, NameRef, keys, name_of};

pub(super) const CA_BUNDLE: &str = "hive-trusted-cabundle";
pub(super) const CA_BUNDLE_KEY: &str = "ca-bundle.crt";

/// Runs in the installer's image, whose C library decides which build of `hiveutil` works.
const INSTALL: &str = r#"cp /bin/openshift-install /output/
for build in rhel9 rhel8; do
  if /output/hiveutil.$build version >/dev/null 2>&1; then
    ln -sf hiveutil.$build /output/hiveutil
    exec /output/hiveutil install-manager --work-dir /output --log-level debug "$@"
  fi
done
echo "no build of hiveutil runs in this installer image" >&2
exit 1"#;

/// The Job that looks up the installer and CLI images in a release.
pub(super) fn image_set_job(walk: &Walk, release: &Release) -> Value {
    let (cd, hive) = (walk.cd, walk.settings.hive);
    let labels = json!({
        keys::IMAGE_SET_LABEL: "true",
        keys::JOB_TYPE_LABEL: "imageset",
        keys::DEPLOYMENT_LABEL: cd.name(),
        keys::CLUSTER_TYPE_LABEL: cd.label(keys::CLUSTER_TYPE_LABEL),
    });
    let log_fields = cd.annotation(keys::LOG_FIELDS);
    let log_fields = log_fields.map(|fields| variable("HIVE_ADDITIONAL_LOG_FIELDS", fields));
    let mounts = json!([{"name": "common", "mountPath": "/common"}]);
    let pod = json!({
        "restartPolicy": "OnFailure",
        "serviceAccountName": installer::ACCOUNT,
        "imagePullSecrets": image_pull_secrets(walk),
        "nodeSelector": hive.node_selector,
        "tolerations": hive.tolerations,
        "volumes": [{"name": "common", "emptyDir": {}}],
        "initContainers": [{
            "name": "release",
            "image": release.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["/bin/sh", "-ec"],
            "args": ["cd /release-manifests; cp image-references release-metadata /common/"],
            "volumeMounts": mounts,
        }],
        "containers": [{
            "name": "hiveutil",
            "image": release.hive_image,
            "imagePullPolicy": "Always",
            "command": ["/usr/bin/hiveutil"],
            "args": [
                "update-installer-image",
                "--work-dir", "/common",
                "--log-level", "debug",
                "--cluster-deployment-name", cd.name(),
                "--cluster-deployment-namespace", cd.namespace(),
            ],
            "env": proxy(walk).chain(log_fields).collect::<Value>(),
            "volumeMounts": mounts,
        }],
    });
    json!({
        "metadata": ownership::child(cd, &labels),
        "spec": {
            "completions": 1,
            "activeDeadlineSeconds": 120,
            // Only the deadline ends the Job, which also spaces out its successors.
            "backoffLimit": 123_456,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// What one attempt installs.
pub(super) struct Attempt<'a> {
    pub name: &'a str,
    pub provisioning: &'a Provisioning,
    pub release: &'a Release<'a>,
    pub install_config: &'a InstallConfig<'a>,
    pub service_provider_secret: Option<&'a str>,
}

/// The pod that Hive's clusterprovision controller runs for an attempt.
pub(super) fn installer(walk: &Walk, attempt: &Attempt) -> Value {
    let cd = walk.cd;
    let Inputs { env, directories } = Inputs::of(cd, attempt);
    let mut volumes = vec![json!({
        "name": CA_BUNDLE,
        "configMap": {"name": CA_BUNDLE, "items": [{"key": CA_BUNDLE_KEY, "path": CA_BUNDLE_KEY}]},
    })];
    let mut mounts = vec![json!({"name": CA_BUNDLE, "mountPath": "/hive-trusted-cabundle"})];
    for (name, path) in directories {
        volumes.push(json!({"name": name, "emptyDir": {}}));
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    let copier = |name: &str, image: Option<&str>, pull: &str, script: &str| {
        json!({
            "name": name,
            "image": image,
            "imagePullPolicy": pull,
            "command": ["/bin/sh", "-ec"],
            "args": [script],
            "env": env,
            "volumeMounts": mounts,
        })
    };
    let script = "cd /usr/bin; cp hiveutil.rhel8 /output/; cp hiveutil /output/hiveutil.rhel9";
    let mut copiers = vec![copier("hive", Some(attempt.release.hive_image), "Always", script)];
    if !cd.flag(keys::MINIMAL_INSTALL) {
        let image = walk.status.cli_image.as_deref();
        copiers.push(copier("cli", image, "IfNotPresent", "cp /usr/bin/oc /output/"));
    }
    // The last value of a name counts, so the hub's proxy wins over a cluster's own.
    let own = attempt.provisioning.installer_env.iter();
    let env: Value = env.iter().chain(own).cloned().chain(proxy(walk)).collect();
    json!({
        "restartPolicy": "Never",
        "dnsPolicy": "ClusterFirst",
        "serviceAccountName": installer::ACCOUNT,
        "imagePullSecrets": image_pull_secrets(walk),
        "volumes": volumes,
        "initContainers": copiers,
        "containers": [{
            "name": "installer",
            "image": walk.status.installer_image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["/bin/sh", "-ec"],
            "args": [INSTALL, "install", cd.namespace(), attempt.name],
            "env": env,
            "volumeMounts": mounts,
            "resources": {"requests": {"memory": "800Mi"}},
        }],
    })
}

/// No Secret is mounted. `hiveutil` is told their names, and unpacks each into a directory.
#[derive(Default)]
struct Inputs {
    env: Vec<Value>,
    directories: Vec<(&'static str, &'static str)>,
}

impl Inputs {
    fn of(cd: &ClusterDeployment, attempt: &Attempt) -> Self {
        let fake = cd.flag(keys::FAKE_CLUSTER).then_some("true");
        let mut inputs = Self::default();
        inputs.env.extend(
            [
                ("OPENSHIFT_INSTALL_INVOKER", Some("hive")),
                ("OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE", Some(&attempt.release.image)),
                ("CLUSTERDEPLOYMENT_NAMESPACE", Some(cd.namespace())),
                ("INSTALLCONFIG_SECRET_NAME", Some(attempt.install_config.secret)),
                ("PULLSECRET_SECRET_NAME", Some(&names::merged_pull_secret(cd))),
                ("SSL_CERT_DIR", Some("/etc/ssl/certs/:/output/hive-trusted-cabundle/")),
                ("HOME", Some("/home/hive")),
                ("HIVE_AWS_SERVICE_PROVIDER_CREDENTIALS_SECRET", attempt.service_provider_secret),
                ("FAKE_INSTALL", fake),
            ]
            .into_iter()
            .filter_map(|(name, value)| Some(variable(name, value?))),
        );
        inputs.directories.extend([
            ("output", "/output"),
            ("logs", "/logs"),
            ("installconfig", "/installconfig"),
            ("pullsecret", "/pullsecret"),
            ("hive", "/home/hive"),
        ]);
        inputs.add_platform(cd);

        let provisioning = attempt.provisioning;
        let (name, source) = match &provisioning.manifests_secret_ref {
            Some(secret) => ("MANIFESTS_SECRET_NAME", Some(secret)),
            None => ("MANIFESTS_CONFIGMAP_NAME", provisioning.manifests_config_map_ref.as_ref()),
        };
        inputs.add(name, source, Some(("manifests", "/manifests")));
        inputs.add(
            "BOUND_TOKEN_SIGNING_KEY_SECRET_NAME",
            cd.spec.bound_service_account_signing_key_secret_ref.as_ref(),
            Some(("bound-token-signing-key", "/boundsasigningkey")),
        );
        inputs.add(
            "SSH_PRIVATE_KEY_SECRET_PATH",
            provisioning.ssh_private_key_secret_ref.as_ref(),
            Some(("sshkeys", "/sshkeys")),
        );
        inputs
    }

    fn add_platform(&mut self, cd: &ClusterDeployment) {
        const CREDENTIALS: &str = "CREDS_SECRET_NAME";
        const CERTIFICATES: &str = "CERTS_SECRET_NAME";
        let name = names::assumed_role_secret(cd);
        let assumed = NameRef { name };
        let (credentials, directory) = match cd.spec.platform.provider() {
            Some(Provider::Aws(aws)) => {
                let own = Some(&aws.credentials_secret_ref).filter(|own| !own.name.is_empty());
                (own.unwrap_or(&assumed), Some(("aws", "/etc/aws-creds")))
            }
            Some(Provider::Azure(p)) => (&p.credentials_secret_ref, Some(("azure", "/.azure"))),
            Some(Provider::Gcp(p)) => (&p.credentials_secret_ref, Some(("gcp", "/.gcp"))),
            Some(Provider::IbmCloud(p)) => (&p.credentials_secret_ref, None),
            Some(Provider::OpenStack(p)) => {
                let directory = ("openstack-certificates", "/etc/openstack-ca");
                self.add(CERTIFICATES, p.certificates_secret_ref.as_ref(), Some(directory));
                (&p.credentials_secret_ref, Some(("openstack", "/etc/openstack")))
            }
            Some(Provider::VSphere(p)) => {
                let directory = ("vsphere-certificates", "/vsphere-certificates");
                self.add(CERTIFICATES, Some(&p.certificates_secret_ref), Some(directory));
                let directory = ("vsphere-credentials", "/vsphere-credentials");
                (&p.credentials_secret_ref, Some(directory))
            }
            Some(Provider::Nutanix(p)) => {
                let directory = ("nutanix-certificates", "/nutanix-certificates");
                self.add(CERTIFICATES, Some(&p.certificates_secret_ref), Some(directory));
                (&p.credentials_secret_ref, None)
            }
            Some(Provider::BareMetal(p)) => {
                let keys = Some(&p.libvirt_ssh_private_key_secret_ref);
                let directory = ("libvirtsshkeys", "/libvirtsshkeys");
                return self.add("LIBVIRT_SSH_KEYS_SECRET_NAME", keys, Some(directory));
            }
            Some(Provider::AgentBareMetal | Provider::None) | None => return,
        };
        self.add(CREDENTIALS, Some(credentials), directory);
    }

    /// Names `source` in the variable `name`, if there is a source, and makes room for it.
    fn add(
        &mut self,
        name: &str,
        source: Option<&NameRef>,
        directory: Option<(&'static str, &'static str)>,
    ) {
        if let Some(source) = name_of(source) {
            self.env.push(variable(name, source));
            self.directories.extend(directory);
        }
    }
}

fn variable(name: &str, value: &str) -> Value {
    // The kubelet expands `$(NAME)` in a value, and reads `$$` as one dollar sign.
    json!({"name": name, "value": value.replace('$', "$$")})
}

fn proxy<'a>(walk: &Walk<'a>) -> impl Iterator<Item = Value> + use<'a> {
    let values = walk.settings.proxy.into_iter().flat_map(|p| [&p.http, &p.https, &p.except]);
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].into_iter().zip(values);
    variables.filter(|(_, value)| !value.is_empty()).map(|(name, value)| variable(name, value))
}

fn image_pull_secrets(walk: &Walk) -> Value {
    let for_hive = walk.settings.hive.image_pull_secret.clone();
    let names = [Some(names::merged_pull_secret(walk.cd)), for_hive];
    (names.into_iter().flatten()).map(|name| json!({"name": name})).collect()
}
