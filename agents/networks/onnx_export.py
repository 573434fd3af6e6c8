"""A torch module as an ONNX graph."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from ..models.onnx_format import INPUT, OUTPUT
from .stored import Logits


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


def model_of_module(logits: Logits, examples: np.ndarray, any_size: bool) -> Any:
    """For batches of any size, or else of as many rows as there are `examples`."""
    with _quietly():
        program = torch.onnx.export(
            _LogitsOnly(logits.module).eval(),
            (torch.from_numpy(examples),),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: torch.export.Dim("n")},) if any_size else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # they hold stack traces, with the paths of the user's files
        del node.metadata_props[:]
        node.doc_string = ""
    return model
