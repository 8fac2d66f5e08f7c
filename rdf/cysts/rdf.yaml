type: model
format_version: 0.5.4
name: cysts
description: Cells of epithelial cysts in 3D, by the compact residual U-Net.
authors:
- name: cartocell-bmz
license: MIT
cite:
- text: Andrés-San Román et al. 2023, Cell Reports Methods 3, 100597
  doi: 10.1016/j.crmeth.2023.100597
tags:
- 3d
- cysts
- epithelia
- fluorescence
- instance-segmentation
- unet
documentation: README.md
covers:
- cover.png
inputs:
- id: raw
  axes:
  - type: batch
  - type: channel
    channel_names:
    - outlines
  - type: space
    id: z
    size: 80
  - type: space
    id: y
    size: 80
  - type: space
    id: x
    size: 80
  data:
    type: float32
  test_tensor:
    source: test_input.npy
    sha256: 2144f47a2d3b4bf4ad303ced29464e405f6e37f28f9c3e877440ff9101afe594
  sample_tensor:
    source: sample_input.tif
    sha256: 23471981183b9e9d4fc03a46cb185a8cf7292b32e5985f18027ca35da2e11453
  preprocessing:
  - id: scale_range
    kwargs:
      axes:
      - z
      - y
      - x
      min_percentile: 0.15
      max_percentile: 99.85
  - id: clip
    kwargs:
      min: 0.0
      max: 1.0
outputs:
- id: maps
  axes:
  - type: batch
  - type: channel
    channel_names:
    - contour
    - region
    - lumen
    - distance
  - type: space
    id: z
    size:
      tensor_id: raw
      axis_id: z
    halo: 16
  - type: space
    id: y
    size:
      tensor_id: raw
      axis_id: y
    halo: 16
  - type: space
    id: x
    size:
      tensor_id: raw
      axis_id: x
    halo: 16
  data:
    type: float32
  test_tensor:
    source: test_output.npy
    sha256: 16424f28a52a86a0674003d221b9460fb526d19957f986fcde689146827c82a0
  sample_tensor:
    source: sample_output.tif
    sha256: d3f73c599956f46725439dfe30d0c0a67b3ed99fe0fa65e6db97987b6bded412
weights:
  onnx:
    source: weights.onnx
    sha256: df69847d3c44c5314bd077f7519d0bb87886f444f968bd3964fe984aafb75536
    opset_version: 17
    parent: torchscript
  torchscript:
    source: weights.pt
    sha256: 28a9e3d49f700ad1bdd1ad634690f52e810da99af66f55bd649c8a93e8c78420
    pytorch_version: 2.13.0
config:
  cartocell_bmz:
    format_version: 1
    voxel_size_um:
    - 0.7
    - 0.62
    - 0.62
    cell_size_um: 11.5
    decoder: distance
    size_step:
    - 8
    - 8
    - 8
    largest_tile:
    - 128
    - 128
    - 128
