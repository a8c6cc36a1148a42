apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node
  namespace: idle-csi
spec:
  selector:
    matchLabels: {app: node}
  template:
    metadata:
      labels: {app: node}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: ${DRIVER_IMAGE}
          readinessProbe:
            exec: {command: [busybox, test, -e, /state/ready]}
            periodSeconds: 2
            timeoutSeconds: 30
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - {name: state, emptyDir: {}}
