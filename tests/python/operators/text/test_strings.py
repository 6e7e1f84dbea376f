"""Operators on text."""

import unicodedata

import numpy as np
import onnxruntime
import pytest
from onward import errors

from support.container_nodes import compare, feeds, model_of, run, strings
from support.helpers import load, run_onnxruntime

TOKENIZER = "com.microsoft.Tokenizer"
PLAIN = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
TEXTS = strings("The cat, the hat.", "", "  Ünïcödé  straße 北京 x ", "a,b,,c,", "one\ntwo")


def test_concat():
    compare("StringConcat", [TEXTS.reshape(5, 1), strings("", "é")])


@pytest.mark.parametrize("delimiter", ["", ",", "at"])
@pytest.mark.parametrize("maxsplit", [None, 0, 2])
def test_split(delimiter, maxsplit):
    compare("StringSplit", [TEXTS[:4].reshape(2, 2)], 2, delimiter=delimiter, maxsplit=maxsplit)


def test_split_at_any_whitespace():
    assert run("StringSplit", [strings("a\tb\n c\n")], 2)[0].tolist() == [["a", "b", "c"]]


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
def test_normalizer(action, sensitive):
    words = strings("Été", "été", "Привет", "ΔΩλ", "中文", "The", "", "𐐀")
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": "C.UTF-8"}
    compare("StringNormalizer", [words], stopwords=["été", "THE"], **options)
    compare("StringNormalizer", [words[:1].reshape(1, 1)], stopwords=["Été"], **options)


# Unicode 3.2's characters are known to every reference, whatever its version.
OLD_CHARACTERS = [
    chr(code) for code in range(1, 0x20000) if unicodedata.ucd_3_2_0.category(chr(code))[0] != "C"
]


@pytest.mark.parametrize("action", ["LOWER", "UPPER"])
def test_the_case_of_each_character(action):
    words = strings(*OLD_CHARACTERS)
    compare("StringNormalizer", [words], case_change_action=action, locale="C.UTF-8")


@pytest.mark.parametrize("pattern", [r"\pL", r"\p{Nd}", r"[\p{Lu}\pZ]", r"(?i)[k-sßſµÀ-ÞΑ-Ω]"])  # noqa: RUF001
def test_the_class_of_each_character(pattern):
    compare("RegexFullMatch", [strings(*OLD_CHARACTERS)], pattern=pattern)


ATOMS = [
    r"a",
    r"b",
    r"A",
    r"é",
    r".",
    r"\n",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    r"\S",
    r"[ab]",
    r"[^a]",
    r"[]a]",
    r"[a\-é]",
    r"[[:upper:]]",
    r"[[:^alpha:]1]",
    r"\pL",
    r"\p{Lu}",
    r"\PL",
    r"\x61",
    r"\x{e9}",
    r"\141",
    r"\Qa.\E",
    r"\.",
    r"\b",
    r"\B",
    r"^",
    r"$",
    r"\A",
    r"\z",
    r"(?i)",
    r"(?s)",
    r"(?m)",
    r"{",
    r"a{,2}",
]
REPEATS = ["", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "*?"]


def random_pattern(rng, depth=2):
    def piece():
        if depth > 0 and rng.random() < 0.3:
            opener = rng.choice(["(", "(?:", "(?i:"])
            return opener + random_pattern(rng, depth - 1) + ")" + rng.choice(REPEATS)
        atom = rng.choice(ATOMS)
        return atom if atom.startswith("(?") else atom + rng.choice(REPEATS)

    sequences = ("".join(piece() for _ in range(rng.integers(1, 4))) for _ in range(2))
    return ("|" if rng.random() < 0.4 else "").join(sequences)


def test_random_patterns(rng):
    letters = list("aabAéÉ1 .\n")
    texts = strings(*("".join(rng.choice(letters, rng.integers(6))) for _ in range(200)))
    # RE2 looks for matches between the bytes of a character too, which \B can find.
    plain = strings(*(text for text in texts if text.isascii()))
    for _ in range(60):
        pattern = random_pattern(rng)
        for op, x, attributes in (
            ("RegexFullMatch", texts, {"pattern": pattern}),
            (TOKENIZER, plain, {"tokenexp": pattern, **PLAIN}),
        ):
            expected = run_onnxruntime(model_of(op, [x], **attributes), feeds([x]))
            np.testing.assert_array_equal(run(op, [x], **attributes)[0], expected[0], pattern)


def test_patterns_that_defeat_backtracking():
    text = strings("a" * 200_000, "a" * 200_000 + "b")
    assert run("RegexFullMatch", [text], pattern="(a*)*(a|aa)+b")[0].tolist() == [False, True]


def test_pattern_too_large_for_a_table(rng):
    texts = strings(*("".join(rng.choice(list("ab"), 50)) for _ in range(20)))
    found = run("RegexFullMatch", [texts], pattern="[ab]*a[ab]{30}")[0]
    assert found.tolist() == [text[-31] == "a" for text in texts]


def test_quadratic_search_gives_up():
    with pytest.raises(errors.InvalidArgument, match="takes too long"):
        run(TOKENIZER, [strings("a" * 100_000)], tokenexp="a*b", **PLAIN)


@pytest.mark.parametrize(
    "pattern",
    ["(", ")", "[a", "[b-a]", "*", "a**", "a{2,1}", "a{1001}", r"(a)\1", "(?=a)", "\\", r"\xZ"],
)
def test_malformed_patterns(pattern):
    with pytest.raises(errors.InvalidGraph, match="regular expression"):
        run("RegexFullMatch", [TEXTS], pattern=pattern)
    with pytest.raises(Exception, match=r"(?i)regex"):
        onnxruntime.InferenceSession(
            model_of("RegexFullMatch", [TEXTS], pattern=pattern).SerializeToString()
        )


def test_refusals():
    for pattern in ("(" * 10_000, "(((){1000}){1000}){1000}"):
        with pytest.raises(errors.InvalidGraph, match="more than"):
            run("RegexFullMatch", [TEXTS], pattern=pattern)
    with pytest.raises(errors.NotImplemented, match="Greek"):
        run("RegexFullMatch", [TEXTS], pattern=r"\p{Greek}")
    with pytest.raises(errors.NotImplemented, match="tr_TR"):
        run("StringNormalizer", [TEXTS], locale="tr_TR")
    for text in (b"\xff", b"a\xc3", b"\xc0\x80", b"\xed\xa0\x80"):
        with pytest.raises(errors.InvalidArgument, match="UTF-8"):
            run("StringNormalizer", [strings(text)], case_change_action="LOWER")


@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\pL+", "mincharnum": 3},
        {"tokenexp": "t|th|the"},
        {"tokenexp": "nothing"},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" ", "[,.]"], "mincharnum": 2},
    ],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(rule, mark):
    compare(TOKENIZER, [TEXTS], **(PLAIN | rule | {"mark": mark}))


def ngrams(rng, **changes):
    pool = [0, 1, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1, 1, 1]
    return {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 0,
        "pool_int64s": pool,
        "ngram_counts": [0, 3, 9],
        "ngram_indexes": rng.permutation(8).tolist(),
        "weights": rng.random(8).tolist(),
    } | changes


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 0), (2, 3, 3)])
def test_ngrams(rng, mode, shortest, longest, skips):
    attributes = ngrams(
        rng, mode=mode, min_gram_length=shortest, max_gram_length=longest, max_skip_count=skips
    )
    x = rng.integers(4, size=(3, 40), dtype=np.int32)
    compare("TfIdfVectorizer", [x], **attributes)
    compare("TfIdfVectorizer", [x[0, :0]], **attributes)
    attributes["pool_strings"] = [str(token) for token in attributes.pop("pool_int64s")]
    compare("TfIdfVectorizer", [x[0].astype(str).astype(object)], **attributes)


@pytest.mark.parametrize(
    "change",
    [
        {"ngram_counts": [0, 2, 9]},
        {"ngram_counts": [0, 99]},
        {"ngram_indexes": [0, 1]},
        {"ngram_indexes": [-1] * 8},
        {"mode": "IDF", "weights": [1.0]},
        {"min_gram_length": 0},
    ],
)
def test_bad_pools(rng, change):
    with pytest.raises(errors.InvalidGraph, match="expected"):
        run("TfIdfVectorizer", [np.arange(3)], **ngrams(rng, **change))


def test_a_column_with_missing_values_is_read_as_onnxruntime_reads_it():
    column = np.array(["a", None, np.nan, np.float32("nan"), 7, 2.5], object)
    compare("Identity", [column])
    labels = {"keys_strings": ["a", "nan", "None"], "values_int64s": [1, 2, 3]}
    compare("ai.onnx.ml.LabelEncoder", [column], **labels)


def test_what_is_no_cell_of_text_is_refused():
    session = load(model_of("Identity", [strings("a", "b")]))
    for column in (np.array(["a", ["b"]], object), np.array(["a", object()]), ["a", 1]):
        with pytest.raises(errors.InvalidArgument, match="strings"):
            session.run(None, {"x0": column})
