apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: idle-csi
spec:
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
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
