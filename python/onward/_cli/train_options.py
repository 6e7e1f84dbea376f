"""The flags of `onward train`, and the Trainer that they ask for."""

import argparse
from pathlib import Path
from typing import Any

from onward import _core, training
from onward._cli import flags
from onward._cli.flag_values import positive, share
from onward._cli.train_task import Subject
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model")
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a CSV, TSV, JSONL or Parquet file; a folder of pictures with a subfolder for each "
        "class; plain text; or an .npz file of arrays",
    )
    _add_data(parser.add_argument_group("the data"))
    _add_task(parser.add_argument_group("what to learn; the defaults are printed"))
    _add_lora(parser.add_argument_group("LoRA"))
    _add_steps(parser.add_argument_group("how to learn; the defaults are printed"))
    # Each default is None until a checkpoint has had its say.
    flags.add_running(parser, choices=("fp32", "bf16", "fp16"), default=None)
    _add_ranks(parser.add_argument_group("on several ranks, under mpiexec"))
    _add_files(parser.add_argument_group("files"))


def _add_data(group: flags.Group) -> None:
    add = group.add_argument
    flags.add(group, "--column")
    add(
        "--label-column",
        metavar="NAME",
        help="the column of labels (default: one with a usual name)",
    )
    flags.add(group, "--max-length")
    add(
        "--validation",
        type=share,
        metavar="SHARE",
        help="hold out this share of the examples (default: 0.1)",
    )


def _add_task(group: flags.Group) -> None:
    add = group.add_argument
    add("--loss", metavar="NAME", help=f"{', '.join(LOSSES)}, an output's name or an .onnx file")
    add(
        "--label-smoothing",
        type=share,
        metavar="SHARE",
        help="soften the labels of cross_entropy or next_token",
    )
    add(
        "--loss-temperature",
        dest="temperature",
        type=float,
        metavar="X",
        help="the contrastive loss's temperature (default: 0.05)",
    )
    add("--model-output", metavar="NAME", help="the output that the loss or the head reads")
    add("--head", type=positive, metavar="OUTPUTS", help="add pooling and a new last layer")
    add("--stack-head", action="store_true", default=None, help="keep the old last layer under it")
    flags.add(group, "--pooling", choices=("mean", "first", "none"))
    add(
        "--trainable",
        action="append",
        metavar="PATTERN",
        help="train only these weights; may be repeated",
    )
    add(
        "--frozen",
        action="append",
        metavar="PATTERN",
        help="leave these weights alone; may be repeated",
    )


def _add_lora(group: flags.Group) -> None:
    add = group.add_argument
    add("--lora", type=positive, metavar="RANK", help="train an adapter, and not the weights")
    add(
        "--lora-alpha",
        type=float,
        metavar="X",
        help="scale it by this over the rank (default: twice the rank)",
    )
    add(
        "--lora-dropout",
        type=share,
        metavar="SHARE",
        help="drop this share of its input (default: 0)",
    )
    add(
        "--lora-target",
        action="append",
        metavar="PATTERN",
        help="adapt only these modules, such as q_proj; may be repeated",
    )
    flags.add(group, "--adapter", "to go on from")
    flags.add(group, "--quantize")
    add("--merge", action="store_true", help="write a language model with the adapter merged in")


def _add_steps(group: flags.Group) -> None:
    add = group.add_argument
    add("--epochs", type=positive, metavar="N", help="how often to go through the data")
    add("--batch-size", type=positive, metavar="N", help="the examples of a batch, over all ranks")
    add("--optimizer", choices=_OPTIMIZERS, help="how the weights are updated (default: adamw)")
    add("--lr", type=float, metavar="X", help="the learning rate")
    add("--weight-decay", type=float, metavar="X", help="the optimizer's weight decay (default: 0)")
    add("--momentum", type=float, metavar="X", help="the momentum of sgd")
    add("--schedule", choices=_SCHEDULES, help="how the learning rate falls")
    add("--warmup", type=share, metavar="SHARE", help="raise the rate over this share of the steps")
    add(
        "--max-grad-norm",
        type=float,
        metavar="X",
        help="clip the gradients to this, unless it is 0",
    )
    add("--accumulation-steps", type=positive, metavar="BATCHES", help="update once for this many")
    add("--recompute", action="store_true", help="save memory by computing activations twice")
    flags.add(group, "--seed", "and so the whole run")


def _add_ranks(group: flags.Group) -> None:
    add, usual = group.add_argument, training.Parallel
    add("--shard-optimizer", action="store_true", help="each rank keeps a slice of its state")
    add("--pipeline-stages", type=positive, metavar="N", help="cut the model into this many stages")
    add(
        "--micro-batches",
        type=positive,
        default=1,
        metavar="N",
        help="cut each batch into this many parts (default: 1)",
    )
    add(
        "--cut",
        action="append",
        nargs="+",
        default=[],
        metavar="VALUE",
        help="end a stage at these values; may be repeated (default: by cost)",
    )
    add(
        "--bucket-mib",
        type=float,
        default=usual.bucket_mib,
        metavar="X",
        help="sum this many MiB of gradients at a time (default: %(default)s)",
    )
    add(
        "--timeout",
        type=float,
        default=usual.timeout,
        metavar="SECONDS",
        help="how long to wait for another rank (default: %(default)s)",
    )


def _add_files(group: flags.Group) -> None:
    add = group.add_argument
    flags.add(
        group,
        "--output",
        "default: NAME.tuned.onnx; for a language model, the folder NAME.tuned, or DATA.lora with "
        "its adapter",
    )
    add(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="save it here after each epoch, and when the run stops or fails "
        "(default: beside the result, as .ckpt)",
    )
    add("--checkpoint-every", type=positive, metavar="BATCHES", help="save it this often too")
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
        help="write a line of JSON for each batch and each validation",
    )
    flags.add(group, "--plot", "of the loss")
    flags.add(group, "--trace", "of the first batches, on all ranks")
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


def _loss(arguments: argparse.Namespace) -> Any:
    smoothed = {"cross_entropy": training.CrossEntropy, "next_token": training.NextToken}
    if arguments.label_smoothing and arguments.loss not in smoothed:
        raise InvalidArgument(
            f"--label-smoothing is for {' and '.join(smoothed)}, not {arguments.loss}"
        )
    if arguments.loss == "contrastive":
        given = {} if arguments.temperature is None else {"temperature": arguments.temperature}
        return training.Contrastive(pooling=arguments.pooling, **given)
    if arguments.temperature is not None:
        raise InvalidArgument(
            f"--loss-temperature is for the contrastive loss, not {arguments.loss}"
        )
    if arguments.loss in smoothed:
        return smoothed[arguments.loss](label_smoothing=arguments.label_smoothing or 0)
    return arguments.loss


def _lora(arguments: argparse.Namespace) -> training.Lora | None:
    details = (arguments.lora_alpha, arguments.lora_dropout, arguments.lora_target, arguments.merge)
    if not (arguments.lora or arguments.adapter):
        if any(details):
            raise InvalidArgument("the flags of an adapter need --lora and its rank")
        return None
    return training.Lora(
        arguments.lora,
        alpha=arguments.lora_alpha,
        dropout=arguments.lora_dropout,
        targets=arguments.lora_target,
        path=arguments.adapter,
        base_model=arguments.model.removeprefix("hf://"),
    )


def make_trainer(
    arguments: argparse.Namespace, model: Subject, batches: int, parallel: training.Parallel | None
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
        model.source,
        _loss(arguments),
        _OPTIMIZERS[arguments.optimizer](**numbers),
        output=arguments.model_output,
        head=arguments.head
        and training.Head(
            arguments.head, pooling=arguments.pooling, replaces=not arguments.stack_head
        ),
        lora=_lora(arguments),
        quantize=arguments.quantize,
        trainable=arguments.trainable,
        frozen=arguments.frozen or (),
        schedule=_SCHEDULES[arguments.schedule](steps, warmup=arguments.warmup),
        max_grad_norm=arguments.max_grad_norm or None,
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
