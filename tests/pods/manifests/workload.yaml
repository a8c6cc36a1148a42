apiVersion: apps/v1
kind: KIND
metadata:
  name: NAME
  labels: {plimsoll.dev/hooks: "true"}
  annotations: {plimsoll.dev/roll-on-secrets: NAME}
spec:
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: IMAGE
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: NAME, key: password}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
