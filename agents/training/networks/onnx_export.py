"""A torch module as an ONNX graph."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from ...models.onnx_format import INPUT, OUTPUT
from .blueprint import Logits

TRACES = torch.__version__ < "2.9"  # each release's default exporter is used
_NAMES: dict[str, Any] = {"input_names": [INPUT], "output_names": [OUTPUT]}


class _LogitsOnly(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        found = self.module(observations)
        return found if torch.is_tensor(found) else found[0]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints whole graphs when one of its ways fails, even if the next works."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _exported(module: nn.Module, examples: torch.Tensor, any_size: bool) -> Any:
    shapes = ({0: torch.export.Dim("n")},) if any_size else None
    program = torch.onnx.export(module, (examples,), dynamic_shapes=shapes, dynamo=True, verbose=False, **_NAMES)
    assert program is not None
    return program.model_proto


def _traced(module: nn.Module, examples: torch.Tensor, any_size: bool) -> Any:
    file: Any = io.BytesIO()
    axes = {name: {0: "n"} for name in (INPUT, OUTPUT)} if any_size else None
    torch.onnx.export(module, (examples,), file, dynamic_axes=axes, **_NAMES)
    return onnx.load_from_string(file.getvalue())


def model_of_module(logits: Logits, examples: np.ndarray, any_size: bool) -> Any:
    """For batches of any size, or else of as many rows as there are `examples`."""
    exporter = _traced if TRACES else _exported
    with _quietly():
        model = exporter(_LogitsOnly(logits.module).eval(), torch.from_numpy(examples), any_size)
    for node in model.graph.node:  # they hold stack traces, with the paths of the user's files
        del node.metadata_props[:]
        node.doc_string = ""
    return model
