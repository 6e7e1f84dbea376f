"""The flags of `onward train`, and the Trainer that they ask for."""

import argparse
from pathlib import Path
from typing import Any

from onward import _core, training
from onward._cli import common, text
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


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to below 1, got '{text}'")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        help="a CSV, TSV, JSONL or Parquet file; a folder of pictures with a subfolder for each "
        "class; plain text; or an .npz file of arrays",
    )

    add = parser.add_argument_group("the data").add_argument
    add("--column", action="append", metavar="NAME", help="what the model reads; may be repeated")
    add("--label-column", metavar="NAME", help="(default for both: a column with a usual name)")
    add("--max-length", type=common.positive, metavar="TOKENS", help="of an example")
    add("--validation", type=_share, metavar="SHARE", help="held out (default: 0.1)")

    add = parser.add_argument_group("what to learn; the defaults are printed").add_argument
    add("--loss", help=f"{', '.join(LOSSES)}, an output's name or an .onnx file")
    add("--label-smoothing", type=_share, metavar="SHARE", help="for cross_entropy and next_token")
    add("--temperature", type=float, help="for contrastive (default: 0.05)")
    add("--model-output", metavar="NAME", help="the one that the loss or the head reads")
    add("--head", type=common.positive, metavar="OUTPUTS", help="pooling and a new last layer")
    add("--stack-head", action="store_true", default=None, help="keep the old last layer under it")
    add("--pooling", choices=("mean", "first", "none"), help="of tokens or pixels")
    add("--trainable", action="append", metavar="PATTERN", help="train only these; may be repeated")
    add("--frozen", action="append", metavar="PATTERN", help="leave these alone; likewise")

    group = parser.add_argument_group("LoRA")
    add = group.add_argument
    add(
        "--lora", type=common.positive, metavar="RANK", help="train an adapter, and not the weights"
    )
    add("--lora-alpha", type=float, metavar="ALPHA", help="(default: twice the rank)")
    add("--lora-dropout", type=_share, metavar="SHARE", help="(default: 0)")
    add("--lora-target", action="append", metavar="MODULE", help="such as q_proj; may be repeated")
    text.add_adapter_argument(group, "to go on from")
    text.add_quantize_argument(group)
    add("--merge", action="store_true", help="write a language model with the adapter merged in")

    add = parser.add_argument_group("how; the defaults are printed").add_argument
    add("--epochs", type=common.positive)
    add("--batch-size", type=common.positive, help="over all ranks")
    add("--optimizer", choices=_OPTIMIZERS, help="(default: adamw)")
    add("--lr", type=float, help="the learning rate")
    add("--weight-decay", type=float, help="(default: 0)")
    add("--momentum", type=float, help="for sgd")
    add("--schedule", choices=_SCHEDULES)
    add("--warmup", type=_share, metavar="SHARE", help="of the steps")
    add("--max-grad-norm", type=float, metavar="NORM", help="clip the gradients, unless it is 0")
    add("--accumulation-steps", type=common.positive, metavar="BATCHES", help="for each update")
    add("--precision", choices=("fp32", "bf16", "fp16"), help="(default: fp32)")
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
        metavar="PATH",
        help="the result (default: NAME.tuned.onnx; for a language model, the folder NAME.tuned, "
        "or DATA.lora with its adapter)",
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
        raise InvalidArgument(f"--temperature is for the contrastive loss, not {arguments.loss}")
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
