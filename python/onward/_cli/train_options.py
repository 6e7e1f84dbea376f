"""The flags of `onward train`, and the Trainer that they ask for."""

import argparse
from pathlib import Path
from typing import Any

from onward import _core, training
from onward._cli import common
from onward._options import SessionOptions
from onward.errors import InvalidArgument
from onward.training._settings import LOSSES

_OPTIMIZERS = {
    "adamw": training.AdamW,
    "adam": training.Adam,
    "lamb": training.Lamb,
    "sgd": training.SGD,
}
_SCHEDULES = {
    "constant": training.ConstantSchedule,
    "linear": training.LinearSchedule,
    "cosine": training.CosineSchedule,
    "polynomial": training.PolynomialSchedule,
}


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to below 1, got '{text}'")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, help='an .npz file with an array for each input, and "labels"'
    )

    add = parser.add_argument_group("what to learn").add_argument
    add(
        "--loss",
        default="cross_entropy",
        help=f"{', '.join(LOSSES)}, an output's name or an .onnx file (default: %(default)s)",
    )
    add("--model-output", metavar="NAME", help="the one that the loss or the head reads")
    add("--head", type=common.positive, metavar="OUTPUTS", help="add pooling and a linear layer")
    add("--pooling", choices=("mean", "first", "none"), default="mean", help="(default: mean)")
    add("--trainable", action="append", metavar="PATTERN", help="train only these; may be repeated")
    add(
        "--frozen",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave these alone; likewise",
    )

    add = parser.add_argument_group("how").add_argument
    add("--epochs", type=common.positive, default=1, help="(default: 1)")
    add(
        "--batch-size",
        type=common.positive,
        help="over all ranks (default: the model's, or else 32)",
    )
    add("--validation", type=_share, default=0.1, metavar="SHARE", help="held out (default: 0.1)")
    add("--optimizer", choices=_OPTIMIZERS, default="adamw", help="(default: adamw)")
    add("--lr", type=float, default=1e-3, help="the learning rate (default: 0.001)")
    add("--weight-decay", type=float, default=0.0, help="(default: 0)")
    add("--momentum", type=float, help="for sgd")
    add("--schedule", choices=_SCHEDULES, default="constant", help="(default: constant)")
    add("--warmup", type=_share, default=0.0, metavar="SHARE", help="of the steps (default: 0)")
    add("--max-grad-norm", type=float, metavar="NORM", help="clip the gradients")
    add(
        "--accumulation-steps",
        type=common.positive,
        default=1,
        metavar="BATCHES",
        help="for each update",
    )
    add("--precision", choices=("fp32", "bf16", "fp16"), default="fp32", help="(default: fp32)")
    add("--recompute", action="store_true", help="save memory by computing activations twice")
    add("--seed", type=int, help="makes the run repeat")
    add("--threads", type=common.positive, default=0, help="(default: one for each core)")
    common.add_provider_arguments(parser)

    add = parser.add_argument_group("on several ranks, under mpiexec").add_argument
    add("--shard-optimizer", action="store_true", help="each rank keeps a slice of its state")
    add("--pipeline-stages", type=common.positive, metavar="N", help="cut the model into N")
    add("--micro-batches", type=common.positive, default=1, metavar="M", help="(default: 1)")
    add(
        "--cut",
        action="append",
        nargs="+",
        default=[],
        metavar="VALUE",
        help="end a stage at these values; may be repeated (default: by cost)",
    )
    usual = training.Parallel
    add("--bucket-mib", type=float, default=usual.bucket_mib, help="(default: %(default)s)")
    add(
        "--timeout",
        type=float,
        default=usual.timeout,
        metavar="SECONDS",
        help="to wait for another rank (default: %(default)s)",
    )

    add = parser.add_argument_group("files").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the trained model (default: NAME.tuned.onnx, here)",
    )
    add(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="saved after each epoch, and when the run stops or fails "
        "(default: beside the output, as .ckpt)",
    )
    add(
        "--checkpoint-every", type=common.positive, metavar="BATCHES", help="save it this often too"
    )
    add(
        "--resume",
        type=Path,
        nargs="?",
        const=True,
        metavar="FILE",
        help="go on from a checkpoint (default: that one)",
    )
    add("--overwrite", action="store_true", help="replace an earlier run's files")
    add(
        "--log",
        type=Path,
        metavar="FILE",
        help="JSON Lines: one for each batch and each validation",
    )
    add("--plot", type=Path, metavar="FILE", help="draw the loss, as .png, .svg or .pdf")
    add(
        "--trace",
        type=Path,
        metavar="FILE",
        help="a Chrome trace of the first batches, on all ranks",
    )
    add(
        "--export-stages", type=Path, metavar="FOLDER", help="write the pipeline's stages there too"
    )


def make_parallel(arguments: argparse.Namespace) -> training.Parallel | None:
    parallel = training.Parallel(
        shard_optimizer=arguments.shard_optimizer,
        pipeline_stages=arguments.pipeline_stages,
        micro_batches=arguments.micro_batches,
        cuts=tuple(arguments.cut),
        bucket_mib=arguments.bucket_mib,
        timeout=arguments.timeout,
    )
    return parallel if _core.launched_ranks() > 1 or parallel != training.Parallel() else None


def make_trainer(
    arguments: argparse.Namespace, model: Path, batches: int, parallel: training.Parallel | None
) -> training.Trainer:
    numbers: dict[str, Any] = {"lr": arguments.lr, "weight_decay": arguments.weight_decay}
    if arguments.momentum is not None:
        if arguments.optimizer != "sgd":
            raise InvalidArgument("--momentum is for --optimizer sgd")
        numbers["momentum"] = arguments.momentum
    steps = batches // arguments.accumulation_steps
    if steps == 0:
        raise InvalidArgument(
            f"the run has {batches} batches, too few for one update; "
            "lower --batch-size or --accumulation-steps"
        )
    return training.Trainer(
        model,
        arguments.loss,
        _OPTIMIZERS[arguments.optimizer](**numbers),
        output=arguments.model_output,
        head=arguments.head and training.Head(arguments.head, pooling=arguments.pooling),
        trainable=arguments.trainable,
        frozen=arguments.frozen,
        schedule=_SCHEDULES[arguments.schedule](steps, warmup=arguments.warmup),
        max_grad_norm=arguments.max_grad_norm,
        accumulation_steps=arguments.accumulation_steps,
        precision=arguments.precision,
        recompute=arguments.recompute,
        options=SessionOptions(
            intra_op_num_threads=arguments.threads,
            strict_providers=arguments.strict_providers,
            enable_profiling=bool(arguments.trace),
        ),
        providers=arguments.provider,
        parallel=parallel,
    )
