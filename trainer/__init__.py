"""Training point-cloud models, and classifying surveys with them."""

from typing import TYPE_CHECKING

from fractalgen.generator.support.lazy import export_lazily

if TYPE_CHECKING:
    from fractalgen.trainer.data.dataset import SceneDataset as SceneDataset
    from fractalgen.trainer.inference.model import Model as Model
    from fractalgen.trainer.jobs.evaluate import evaluate as evaluate
    from fractalgen.trainer.jobs.finetune import finetune as finetune
    from fractalgen.trainer.jobs.predict import predict as predict
    from fractalgen.trainer.jobs.pretrain import pretrain as pretrain
    from fractalgen.trainer.jobs.report import report as report
    from fractalgen.trainer.jobs.study import study as study

export_lazily(
    __name__,
    {
        "pretrain": "jobs.pretrain",
        "finetune": "jobs.finetune",
        "evaluate": "jobs.evaluate",
        "predict": "jobs.predict",
        "report": "jobs.report",
        "study": "jobs.study",
        "Model": "inference.model",
        "SceneDataset": "data.dataset",
    },
)
