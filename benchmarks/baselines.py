"""What a competent user would write with PyTorch, torchvision, timm and transformers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from morelli import cluster
from morelli.models.settings import SIGLIP

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Files(Dataset[Any]):
    def __init__(self, files: Sequence[Path], transform: Callable[[Image.Image], Any]) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, at: int) -> Any:
        return self.transform(Image.open(self.files[at]).convert("RGB"))


def loader(files: Sequence[Path], transform: Callable[[Image.Image], Any], batch_size: int) -> DataLoader[Any]:
    return DataLoader(Files(files, transform), batch_size, num_workers=cluster.usable_cpus())


def precision(lower: bool) -> torch.autocast:
    """Eager fp32 on a CPU, unless `lower`; autocast on a GPU."""
    return torch.autocast(DEVICE, torch.bfloat16, enabled=lower or DEVICE == "cuda")


class EagerSiglip(torch.nn.Module):
    """The default recipe's features, from transformers' own model."""

    def __init__(self) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.model = transformers.SiglipVisionModel.from_pretrained(SIGLIP).to(DEVICE).eval()
        self.processor = transformers.AutoImageProcessor.from_pretrained(SIGLIP)

    def pixels(self, image: Image.Image) -> Any:
        return self.processor(image, return_tensors="pt")["pixel_values"][0]

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels.to(DEVICE), output_hidden_states=True)
        means = [torch.layer_norm(output.hidden_states[block], [768]).mean(1) for block in (3, 6, 9, 12)]
        return torch.cat([output.pooler_output, *means], dim=1).float()
