apiVersion: v1
kind: Namespace
metadata:
  name: idle-csi
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: idle.csi.example.com
spec:
  attachRequired: false
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: idle
provisioner: idle.csi.example.com
