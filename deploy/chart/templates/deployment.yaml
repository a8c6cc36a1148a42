{{- $certificateSecret := include "plimsoll.certificateSecret" . }}
{{- $host := .Values.listenAddress }}
{{- if contains ":" $host }}{{ $host = printf "[%s]" $host }}{{ end }}
{{- $version := printf ":%s" (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $version = printf "@%s" . }}{{ end }}

{{- if not (or .Values.callers.token .Values.callers.clientCA) }}
  {{- fail "callers.clientCA: needed when callers.token is false, or nobody could call" }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "plimsoll.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the ports of the one that it replaces.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "plimsoll.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: plimsoll
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "plimsoll.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      # No user id: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: plimsoll
          image: {{ print .Values.image.repository $version | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen={{ $host }}:{{ .Values.ports.webhook }}
            - --admin-listen={{ $host }}:{{ .Values.ports.admin }}
            - --config=/etc/plimsoll/config/config.yaml
            - --secret=plimsoll
            {{- if $certificateSecret }}
            - --certs=/etc/plimsoll/certs
            {{- else }}
            - --certificate-lifetime={{ .Values.certificate.lifetime }}
            - --ca-lifetime={{ .Values.certificate.caLifetime }}
            {{- end }}
            {{- if .Values.callers.clientCA }}
            - --client-ca=/etc/plimsoll/config/client-ca.crt
            {{- end }}
            {{- if not .Values.callers.token }}
            - --no-token
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: admin
              containerPort: {{ .Values.ports.admin }}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/plimsoll/config, readOnly: true}
            {{- if $certificateSecret }}
            - {name: certs, mountPath: /etc/plimsoll/certs, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: plimsoll}
        {{- with $certificateSecret }}
        - name: certs
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
