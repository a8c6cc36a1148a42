apiVersion: plimsoll.dev/v1alpha1
kind: ManagedDriver
metadata:
  name: idle.csi.example.com
spec:
  assetsConfigMap: idle-csi
  variables: {DRIVER_IMAGE: "localhost/idle:v1"}
