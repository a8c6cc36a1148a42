{{/* Every object has a fixed name: a cluster has one Plimsoll, and it finds its own objects by name. */}}

{{/* In this namespace the webhooks leave out whatever has this label, so Plimsoll's pods never wait for Plimsoll. */}}
{{- define "plimsoll.selector" -}}
app.kubernetes.io/name: plimsoll
{{- end }}

{{- define "plimsoll.labels" -}}
{{ include "plimsoll.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in Plimsoll's namespace. Further labels may follow it. */}}
{{- define "plimsoll.metadata" -}}
name: plimsoll
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "plimsoll.labels" . | nindent 2 }}
{{- end }}

{{/* A JSON array. */}}
{{- define "plimsoll.hookNamespaces" -}}
{{ kindIs "slice" .Values.hookNamespaces | ternary .Values.hookNamespaces (list .Release.Namespace) | toJson }}
{{- end }}

{{/* The Secret to mount the certificate from. Empty when Plimsoll issues its own. */}}
{{- define "plimsoll.certificateSecret" -}}
{{- if eq .Values.certificate.source "secret" }}
  {{- required "certificate.secretName: needed with source secret" .Values.certificate.secretName }}
{{- else if ne .Values.certificate.source "plimsoll" -}}
  plimsoll-tls
{{- end }}
{{- end }}
