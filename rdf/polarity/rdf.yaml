type: model
format_version: 0.5.4
id: cartocell-polarity
name: polarity
authors:
- name: cartocell-bmz
license: MIT
documentation: README.md
covers:
- cover.png
weights:
  onnx:
    source: weights.onnx
    sha256: 57be5501f9dcc80bad2a28e7f314959d2435ed92d5f61622f546427dd1ff793f
    opset_version: 17
    parent: torchscript
  torchscript:
    source: weights.pt
    sha256: 7bf0e2cc4a2c15ad81f58af9d76da3768e532d8996ba6686af08b4c6afd1529d
    pytorch_version: 2.13.0
description: The polarity group of an epithelial spheroid, from its equatorial image.
cite:
- text: Soetje, Fuellekrug, Haffner and Ziegler 2020, Frontiers in Genetics 11, 248
  doi: 10.3389/fgene.2020.00248
tags:
- 2d
- classification
- epithelia
- fluorescence
- polarity
- spheroids
attachments:
- source: trees.json
  sha256: 4fa75a4a7493fc57f1e9a59656cfe983608f440a3f98ee3bc4dc3b871e4b0c3f
- source: tree.png
  sha256: 23c28d539840ce1fd6603aec3bab8d11f4c5c09bd11dcc2280fd5d40ad0f235f
- source: importance.csv
  sha256: 59318c6cdd02da41586c99642c019c09f351ad2a768d8595906ee0dd02d034c9
inputs:
- id: picture
  axes:
  - type: batch
  - type: channel
    channel_names:
    - red
    - green
    - blue
  - type: space
    id: y
    size: 112
  - type: space
    id: x
    size: 112
  data:
    type: float32
  test_tensor:
    source: test_input.npy
    sha256: 2b13fef1323461403f2084b0cf7cae799349e44e2880c63573e9a552e946f46d
  sample_tensor:
    source: sample_input.png
    sha256: e1352b075ed91adba9f8b8d3421077693b041e2c2a8d1f70ea43d07a68cd138a
  preprocessing:
  - id: scale_linear
    kwargs:
      gain: 0.00392156862745098
outputs:
- id: groups
  axes:
  - type: batch
  - type: channel
    channel_names:
    - regular
    - inverse
    - aggregate
    - multi-lumen
  data:
    type: float32
  test_tensor:
    source: test_output.npy
    sha256: 69f51bec48c60501d283a69e5c1214bf80fb75c34874e0a2c10c588873ccdf79
  sample_tensor:
    source: sample_output.tif
    sha256: 89cfa516fc45a94bc9f139e8337a92e19b4904a34f67c21e0e2ca3b229bcb3af
config:
  cartocell_bmz:
    format_version: 1
    task: polarity
    cnn_share: 0.7
    backbone: resnet18.a1_in1k
    stage: -2
