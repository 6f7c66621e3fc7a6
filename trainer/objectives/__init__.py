"""Training objectives. Each owns its head."""

from typing import Literal, get_args

ObjectiveName = Literal["supervised", "classification", "pointcontrast", "csc"]
OBJECTIVES = get_args(ObjectiveName)
