- id: vcpolicy-validate
  name: Validate scheduling policies
  description: Checks each changed file that holds a policy, bare or inside a manifest or Helm values.
  entry: vcpolicy validate --skip-others
  language: python
  files: \.(ya?ml|conf|json)$
  require_serial: true
