type: model
format_version: 0.5.4
name: cysts
authors:
- name: cartocell-bmz
license: MIT
documentation: README.md
covers:
- cover.png
weights:
  onnx:
    source: weights.onnx
    sha256: d2d94bf5a72f73102fe67d35fc369f9e59a0a4872e806f1dd38d6b464b354f9e
    opset_version: 17
    parent: torchscript
  torchscript:
    source: weights.pt
    sha256: 7915ebedec440ba32092075baa6f7baf46f510f9762b3087516295ff7ecd5a4d
    pytorch_version: 2.13.0
description: Cells of epithelial cysts in 3D, by the compact residual U-Net.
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
    sha256: 8219159c06001a88f9cd996b33803b931f90b8a70512e352ffdef44bb3fef204
  sample_tensor:
    source: sample_input.tif
    sha256: c7089d18fc09e412f57559af321bb1edc5f1993e66bf262c241ea10043f776ae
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
    - size
    - unfamiliar
    - to_centre_z
    - to_centre_y
    - to_centre_x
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
    sha256: f581e7f0583d56382d1510bf82f9af0b047a7c6b2980dad256f7f028b5f6f0b6
  sample_tensor:
    source: sample_output.tif
    sha256: 96043c4fd9cde3f94276b8ed90fe11a5581849e4713dd27d66fa56c193474398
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
    - 16
    - 16
    - 16
    largest_tile:
    - 128
    - 128
    - 128
