"""Changes to a network's graph with which OpenVINO computes the same maps in less time."""

from collections.abc import Sequence

import numpy as np
import openvino
from openvino import opset13 as ops

from cartocell_bmz.core.grid import Array

_BLOCKS_OF_TWO = {
    "strides": [2, 2, 2],
    "dilations": [1, 1, 1],
    "pads_begin": [0, 0, 0],
    "pads_end": [0, 0, 0],
    "output_padding": [0, 0, 0],
}
"""The attributes of a transposed convolution whose kernels, of side 2, just tile its output."""

_KEEPS_ITS_SIZE = {
    "strides": [1, 1, 1],
    "dilations": [1, 1, 1],
    "pads_begin": [1, 1, 1],
    "pads_end": [1, 1, 1],
}
"""The attributes of a convolution with kernels of side 3 whose output is as large as its input."""

_FEWEST_CHANNELS = 32
"""With fewer, Winograd's extra sums cost more than the products that it saves."""

_LARGEST_PLANE_STEP = 4
"""Coarser layers are quick already, and each rewritten one takes time and memory to load."""

_Z_AXIS = 2
_PLANES_IN_GROUP = 4

# Winograd's F(4, 3), at the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
_MIX_PLANES = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_MIX_KERNELS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


def convolve_by_winograd(network: openvino.Model) -> None:
    """Halve the multiplications of a float32 network's 3 x 3 x 3 convolutions.

    Four planes of output normally take twelve 2D convolutions. Winograd's method takes six, each
    of a weighted sum of input planes, and then adds up their results in four ways.
    """
    for node, plane_step in _with_plane_steps(network):
        if (
            _made_by(node, "Convolution")
            and plane_step <= _LARGEST_PLANE_STEP
            and _made_by(_input(node, 1), "Constant")
            and node.get_element_type() == openvino.Type.f32
            and _KEEPS_ITS_SIZE.items() <= node.get_attributes().items()
            and (kernels := _input(node, 1).get_data()).shape[2:] == (3, 3, 3)
            and min(kernels.shape[:2]) >= _FEWEST_CHANNELS
        ):
            node.output(0).replace(_winograd_along_z(node.input_value(0), kernels).output(0))


def _with_plane_steps(network: openvino.Model) -> list[tuple[openvino.Node, float]]:
    """List the nodes, each with the number of the input's planes that one of its own stands for."""
    steps: dict[openvino.Node, float] = {}
    for node in network.get_ordered_ops():
        steps[node] = steps[_input(node)] if node.get_input_size() else 1
        if _made_by(node, "Convolution"):
            steps[node] *= node.get_attributes()["strides"][0]
        elif _made_by(node, "ConvolutionBackpropData"):
            steps[node] /= node.get_attributes()["strides"][0]
    return list(steps.items())


def _winograd_along_z(stack: openvino.Output, kernels: Array) -> openvino.Node:
    """Convolve (batch, channel, z, y, x) with (output, input, z, y, x) kernels."""
    products = []
    for of_planes, of_kernels in zip(_MIX_PLANES, _MIX_KERNELS, strict=True):
        # A convolution of each channel by itself is OpenVINO's quickest way to sum planes.
        mixed = ops.group_convolution(
            stack,
            np.tile(of_planes[:, None, None], (kernels.shape[1], 1, 1, 1, 1, 1)),
            strides=[_PLANES_IN_GROUP, 1, 1],
            pads_begin=[1, 0, 0],
            pads_end=[_PLANES_IN_GROUP, 0, 0],
            dilations=[1, 1, 1],
        )
        flat = np.tensordot(kernels, of_kernels, (_Z_AXIS, 0))[:, :, None].astype(np.float32)
        products.append(ops.convolution(mixed, flat, [1] * 3, [0, 1, 1], [0, 1, 1], [1] * 3))
    planes = ops.concat(_planes_of_each_group(products), _Z_AXIS)
    in_order = ops.shuffle_channels(planes, _Z_AXIS, _PLANES_IN_GROUP)
    # The last group may reach past the end.
    depth = ops.gather(ops.shape_of(stack), [_Z_AXIS], 0)
    return ops.slice(in_order, [0], depth, [1], [_Z_AXIS])


def _planes_of_each_group(products: Sequence[openvino.Node]) -> list[openvino.Node]:
    """Give every group's first plane, then its second, third and fourth.

    Each is one chain of operations, which OpenVINO runs in one pass. No two chains start alike,
    since it would compute that part once, and store it.
    """
    zero, one, minus_one, two, minus_two, infinity = products

    def times(node: openvino.Node, factor: int) -> openvino.Node:
        return ops.multiply(node, np.float32(factor))

    return [
        zero + one + minus_one + two + minus_two,
        times(two - minus_two, 2) + one - minus_one,
        times(two + minus_two, 4) + one + minus_one,
        times(minus_two - two, -8) + one - minus_one + infinity,
    ]


def enlarge_last(network: openvino.Model) -> None:
    """Rearrange a network that ends by doubling the resolution and taking the sigmoid.

    OpenVINO is slow at both where there are few channels. It gives the same maps to compute each
    2 x 2 x 2 block as eight channels, and to interleave those at the very end.
    """
    (result,) = network.get_results()
    if not _made_by(_input(result), "Sigmoid", "Add", "ConvolutionBackpropData"):
        return
    add = _input(_input(result))
    enlarge = _input(add)
    if not (
        _made_by(_input(add, 1), "Reshape", "Constant")
        and _made_by(_input(enlarge, 1), "Constant")
        and _BLOCKS_OF_TWO.items() <= enlarge.get_attributes().items()
        and (kernels := _input(enlarge, 1).get_data()).shape[2:] == (2, 2, 2)
    ):
        return
    matrix = kernels.reshape(len(kernels), -1).T[..., None, None, None].copy()
    bias = _input(_input(add, 1)).get_data().repeat(8)[None, :, None, None, None]
    blocks = ops.convolution(enlarge.input_value(0), matrix, [1] * 3, [0] * 3, [0] * 3, [1] * 3)
    maps = ops.depth_to_space(ops.sigmoid(ops.add(blocks, bias)), "depth_first", 2)
    result.input(0).replace_source_output(maps.output(0))


def _input(node: openvino.Node, port: int = 0) -> openvino.Node:
    return node.input_value(port).get_node()


def _made_by(node: openvino.Node, kind: str, *earlier: str) -> bool:
    """Say whether a node is of a kind, and its chain of first inputs of the `earlier` kinds."""
    return node.get_type_name() == kind and (not earlier or _made_by(_input(node), *earlier))
