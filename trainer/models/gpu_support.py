"""Why a GPU in this machine cannot be used, each reason with its remedy."""

import os
import re
import subprocess
from functools import cache
from typing import NamedTuple

import torch

_LEAST_CAPABILITY = (8, 0)
"""Triton's."""
_LEAST_DRIVERS = {"12": 525, "13": 580}
"""By major version of CUDA."""
_QUERY = ("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
_QUERY_SECONDS = 20
_BUILDS = "from https://pytorch.org/get-started"


class Card(NamedTuple):
    name: str
    driver: str


@cache
def first_card() -> Card | None:
    """The first GPU that NVIDIA's driver lists, whether or not torch sees it."""
    try:
        listed = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(r"^(.+), (\d+[\d.]*)\s*$", listed.stdout, re.MULTILINE)
    return Card(*found.groups()) if found else None


def hidden_on_purpose() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def unseen_gpu() -> str | None:
    """Why torch sees no GPU although the driver lists one."""
    if torch.cuda.is_available() or (card := first_card()) is None:
        return None
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} is a CPU build and cannot use the {card.name}; install a CUDA build "
            f"{_BUILDS}, or run `make install` on this machine"
        )
    needed = _LEAST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)
    if int(card.driver.partition(".")[0]) < needed:
        return (
            f"torch is built for CUDA {torch.version.cuda}, which needs driver {needed}, and the {card.name} "
            f"has {card.driver}; update the driver, or install a build for an earlier CUDA {_BUILDS}"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return (
            f"torch does not see the {card.name} with CUDA_VISIBLE_DEVICES={visible!r}; correct or unset that"
        )
    return f"CUDA does not start on the {card.name}; `python -c 'import torch; torch.cuda.init()'` says why"


def unsupported_gpu(device: torch.device) -> str | None:
    """Why the kernels cannot run on a GPU that torch sees."""
    name, capability = torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)
    if torch.version.hip:
        return f"the {name} is not an NVIDIA GPU, and the kernels are written for those"
    has = f"the {name} has compute capability {capability[0]}.{capability[1]}"
    if capability < _LEAST_CAPABILITY:
        return f"{has}, and Triton needs 8.0 (an A100 or RTX 30 card) or later"
    built = re.findall(r"(sm|compute)_(\d+)\d", " ".join(torch.cuda.get_arch_list()))
    usable = (
        int(major) == capability[0] or (kind == "compute" and int(major) < capability[0])
        for kind, major in built
    )
    if built and not any(usable):
        return f"{has}, which torch {torch.__version__} has no code for; install a build for it {_BUILDS}"
    return None
