# Your own changes to a vendor's files, which stay as they were shipped:
#   kubectl kustomize --load-restrictor=LoadRestrictionsNone examples/drivers-overlay | plimsoll package -
# The flag is needed because the files are outside this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../drivers/driver.yaml
  - ../drivers/assets/classes.yaml
  - ../drivers/assets/controller.yaml
  - ../drivers/assets/csidriver.yaml
  - ../drivers/assets/namespace.yaml
  - ../drivers/assets/node.yaml
  - ../drivers/assets/rbac.yaml
patches:
  - target: {kind: DaemonSet, name: node}
    patch: |
      - op: add
        path: /spec/template/spec/nodeSelector
        value: {example.com/storage: "true"}
