# A made-up driver. To install it with its assets:
#   plimsoll package examples/drivers | kubectl apply -f -
apiVersion: plimsoll.dev/v1alpha1
kind: ManagedDriver
metadata:
  name: block.csi.example.com
spec:
  assetsConfigMap: example-csi
  variables:
    NAMESPACE: example-csi
    DRIVER_IMAGE: registry.example.com/csi/driver:v1.4.0
    PROVISIONER_IMAGE: registry.example.com/csi/provisioner:v5.2.0
    NODE_DRIVER_REGISTRAR_IMAGE: registry.example.com/csi/registrar:v2.13.0
  hooks:
    rollOnSecrets: [storage-credentials]
  storageClassParameters:
    encrypted: "true"
