"""The two residual U-Nets. Both map (batch, 1, z, y, x) in 0-1 to logits of the same size."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional


class _PaperBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, first: bool = False) -> None:
        super().__init__()
        self.activate = nn.Identity() if first else nn.ELU()
        self.first = nn.Conv3d(inputs, outputs, 3, padding=1)
        self.dropout = nn.Dropout(0.1)
        self.second = nn.Conv3d(outputs, outputs, 3, padding=1)
        self.shortcut = nn.Conv3d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        main = self.second(functional.elu(self.dropout(self.first(self.activate(x)))))
        return torch.add(main, self.shortcut(x))


class PaperUNet(nn.Module):
    """The network of Andrés-San Román et al. 2023. It never pools along z."""

    def __init__(self) -> None:
        super().__init__()
        self.down1 = _PaperBlock(1, 52, first=True)
        self.down2 = _PaperBlock(52, 68)
        self.bottom = _PaperBlock(68, 84)
        self.enlarge2 = nn.ConvTranspose3d(84, 68, 2, stride=(1, 2, 2))
        self.up2 = _PaperBlock(136, 68)
        self.enlarge1 = nn.ConvTranspose3d(68, 52, 2, stride=(1, 2, 2))
        self.up1 = _PaperBlock(104, 52)
        self.head = nn.Conv3d(52, 3, 2)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif name.startswith(("enlarge", "head")):
                nn.init.xavier_uniform_(parameter)
            else:
                nn.init.kaiming_normal_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down1(x)
        middle = self.down2(functional.max_pool3d(fine, (1, 2, 2)))
        x = self.bottom(functional.max_pool3d(middle, (1, 2, 2)))
        x = self.up2(torch.cat([self.enlarge2(x)[:, :, :-1], middle], dim=1))
        x = self.up1(torch.cat([self.enlarge1(x)[:, :, :-1], fine], dim=1))
        # Padding both ends and dropping the near one pads the far end only.
        padded = functional.conv3d(x, self.head.weight, self.head.bias, padding=1)
        return padded[:, :, 1:, 1:, 1:]


def _normalised(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs))


class _CompactBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _normalised(channels, channels)
        self.second = _normalised(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.relu(x)
        return torch.add(x, self.second(torch.relu(self.first(x))))


class CompactUNet(nn.Module):
    """A U-Net that works at half resolution and below, where convolutions are cheap."""

    def __init__(self) -> None:
        super().__init__()
        self.down1 = nn.Sequential(_normalised(1, 32, 4, 2), _CompactBlock(32), nn.ReLU())
        self.down2 = nn.Sequential(_normalised(32, 48, 3, 2), _CompactBlock(48), nn.ReLU())
        self.bottom = nn.Sequential(
            _normalised(48, 80, 3, 2), _CompactBlock(80), _CompactBlock(80), nn.ReLU()
        )
        self.enlarge2 = nn.ConvTranspose3d(80, 48, 2, 2)
        self.up2 = nn.Sequential(_CompactBlock(48), nn.ReLU())
        self.enlarge1 = nn.ConvTranspose3d(48, 32, 2, 2)
        self.up1 = nn.Sequential(_CompactBlock(32), nn.ReLU())
        self.head = nn.ConvTranspose3d(32, 4, 2, 2)

    def forward(self, x: Tensor) -> Tensor:
        # The root evens out shot noise and lifts dim walls. BioImage.IO has no such step.
        fine = self.down1(torch.sqrt(x.clamp(min=0)))
        middle = self.down2(fine)
        x = self.up2(middle + self.enlarge2(self.bottom(middle)))
        logits: Tensor = self.head(self.up1(fine + self.enlarge1(x)))
        return logits


NETWORKS: dict[str, type[nn.Module]] = {"compact": CompactUNet, "paper": PaperUNet}


def for_inference(network: nn.Module) -> nn.Module:
    """Copy a network to the CPU, fixed, and giving probabilities."""
    fixed = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return nn.Sequential(fixed, nn.Sigmoid()).eval()
