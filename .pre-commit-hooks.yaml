# Both check whole folders, whichever files were changed: claims are added up across files, and only
# in a folder is a file skipped for being no manifest. Give the folders and any flags in `args`.
- id: plimsoll-check
  name: plimsoll check
  description: Checks manifests with a Plimsoll that pre-commit builds from source.
  language: rust
  entry: plimsoll check --quiet
  args: [.]
  files: \.(ya?ml|json)$
  pass_filenames: false

- id: plimsoll-check-installed
  name: plimsoll check
  description: Checks manifests with the plimsoll on your PATH.
  language: system
  entry: plimsoll check --quiet
  args: [.]
  files: \.(ya?ml|json)$
  pass_filenames: false
