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
    sha256: 455b3bf64c240aea2f4daf5cd8f3daf58f61fb75be33d7e00b1430c0c30da23c
  sample_tensor:
    source: sample_output.tif
    sha256: 547f0c1442417b1d1358536e8053a9e30b0b3302e7994209de9b7f7b5878261f
weights:
  onnx:
    source: weights.onnx
    sha256: 7dce0cd047cd436ea40bcb8d5d623b45709b6b0964845c9d8bb2751467e9b7c6
    opset_version: 17
    parent: torchscript
  torchscript:
    source: weights.pt
    sha256: 8d99b3996ad3661b0839bcdf5f8d066902c6fb96cc429005725bf031fb8ae0a4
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
