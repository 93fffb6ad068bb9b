# Swaps vcpolicy into Volcano's chart:
#   helm upgrade volcano volcano-sh/volcano -n volcano-system --reuse-values -f helm-values.yaml
# Turn leader election on in an upgrade of its own first: see docs/running-in-a-cluster.md.
basic:
  # Without its registry: the chart puts basic.image_registry before the name of every image.
  scheduler_image_name: your-organisation/vcpolicy
  scheduler_image_tag_version: "0.1.0"
custom:
  leader_elect_enable: true
