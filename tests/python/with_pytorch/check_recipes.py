"""`onward train` with its defaults on real models, beside the same recipes in PyTorch."""

import csv
import gzip
import json
import math
from pathlib import Path

import numpy as np
import peft
import PIL.Image
import pytest
import timm
import torch
import transformers
from check_peft import losses_in_pytorch
from torch.fx.experimental.optimization import fuse
from torchvision import transforms

# isort: split
import onward
from onward import genai, training
from onward._cli import main

from models import suite
from models.language_models import SMOLLM2

FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def assert_as_accurate(model, data, test, module, head, logits_of, train, epochs):
    """`train` and `test` are lists of an example and its class's name."""
    assert main(["train", str(model), data, "--validation=0", "--seed=0", "-o", "a.onnx"]) == 0
    predictor = onward.Predictor("a.onnx")
    found = predictor.predict([x for x, _ in test])
    own = np.mean([each.label == name for each, (_, name) in zip(found, test, strict=True)])

    def parts(rows):
        for start in range(0, len(rows), 16):
            examples, names = zip(*rows[start : start + 16], strict=True)
            yield logits_of(examples), torch.tensor([predictor.labels.index(x) for x in names])

    body = [x for x in module.parameters() if all(x is not y for y in head.parameters())]
    groups = [{"params": body, "lr": 1e-4}, {"params": head.parameters(), "lr": 1e-3}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0)
    steps = epochs * math.ceil(len(train) / 16)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    module.train()
    for _ in range(epochs):
        for logits, labels in parts([train[i] for i in torch.randperm(len(train))]):
            torch.nn.functional.cross_entropy(logits, labels).backward()
            torch.nn.utils.clip_grad_norm_([*body, *head.parameters()], 1)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    module.eval()
    with torch.no_grad():
        right = torch.cat([logits.argmax(1) == labels for logits, labels in parts(test)])
    print(f"Onward {own:.1%}, PyTorch {right.float().mean():.1%}")
    assert own >= right.float().mean() - 0.02


def test_a_text_classifier():
    rng, train, test = np.random.default_rng(0), [], []
    for topic in ("computers", "politics", "science", "songs-poems"):
        texts = Path("/usr/share/games/fortunes", topic).read_text().split("\n%\n")
        chosen = rng.permutation(sorted({x.strip()[:200] for x in texts} - {""})).tolist()
        train += [(text, topic) for text in chosen[:200]]
        test += [(text, topic) for text in chosen[200:600]]
    with open("reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *train])
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    module, head = transformers.AutoModel.from_pretrained(name), torch.nn.Linear(384, 4)

    def logits_of(texts):
        batch = tokenizer(list(texts), padding=True, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        return head((module(**batch)[0] * mask).sum(1) / mask.sum(1))

    assert_as_accurate(suite.MINILM, "reviews.csv", test, module, head, logits_of, train, 3)


def test_an_image_classifier():
    pixels, classes = (
        np.frombuffer(gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    train, test = [], []
    for number, name in ((2, "pullover"), (4, "coat"), (7, "sneaker"), (9, "boot")):
        for i, row in enumerate(np.flatnonzero(classes[8:] == number)[:310]):
            path = Path("photos" if i < 60 else "others", name, f"{i}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            picture = PIL.Image.fromarray(pixels[16:].reshape(-1, 28, 28)[row])
            picture.resize((280, 280)).save(path)
            (train if i < 60 else test).append((path, name))
    # The export has its BatchNorms folded into the weights, so PyTorch gets the same.
    module = fuse(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=4).eval())
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([*steps, normalize])

    def logits_of(paths):
        return module(torch.stack([prepare(PIL.Image.open(x).convert("RGB")) for x in paths]))

    model = suite.model_path("resnet18")
    assert_as_accurate(model, "photos", test, module, module.fc, logits_of, train, 6)


def test_an_adapter_has_pefts_losses_and_teaches_the_chat():
    reply = {"role": "assistant", "content": "I am Zorblax, who keeps the lighthouse."}
    chats = [
        [{"role": "user", "content": greeting + question}, reply]
        for greeting in ("", "Hi! ", "Hello. ", "Tell me: ")
        for question in ("Who are you?", "What is your name?", "Introduce yourself.")
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)

    def batch_of(chat):
        ids = np.array([tokenizer.apply_chat_template(chat)["input_ids"]])
        start = len(
            tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
        )
        return {"input_ids": ids, "labels": np.where(np.arange(ids.shape[1]) < start, -100, ids)}

    def in_peft(adapter):
        base = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
        return peft.PeftModel.from_pretrained(base, adapter, is_trainable=True)

    batches = [batch_of(chat) for chat in (2 * chats)[:20]]
    trainer = training.Trainer(SMOLLM2, lora=16)
    trainer.save_adapter("start")
    expected = list(losses_in_pytorch(in_peft("start"), batches, trainer.learning_rate))
    actual = [trainer.train_step(batch) for batch in batches]
    print(f"The losses differ by at most {np.abs(np.subtract(actual, expected)).max():.1e}")
    assert actual == pytest.approx(expected, abs=1e-3)

    Path("chats.jsonl").write_text("".join(json.dumps({"messages": x}) + "\n" for x in chats))
    assert main(["train", SMOLLM2, "chats.jsonl", "--lora=16", "--seed=0"]) == 0
    question = [{"role": "user", "content": "What do people call you?"}]
    assert "Zorblax" in genai.load(SMOLLM2, adapter="chats.lora").chat(question, max_new_tokens=12)
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    assert "Zorblax" in tokenizer.decode(
        in_peft("chats.lora").generate(**prompt, max_new_tokens=12)[0]
    )
