"""Random damage to a text: to its bytes, to its tokens, and to its structure."""

import json
import re

TOKEN = re.compile(r"\s+|[\w?@:.'-]+|.", re.DOTALL)
NUMBERS = ["0", "1", "-1", "2", "0.5", "-0.0", "1/0", "1/3", "1e308", "1e999", "1e-999", "9" * 30, "9" * 5000]
ODD = [
    "",
    '"',
    "'",
    "\\",
    "nan",
    "inf",
    "\u0663",
    "\u00b2",
    "\u0130",
    "\ufeff",
    "\u2028",
    "\U0001f600",
    "{0}%s",
]
VALUES = [
    None,
    True,
    0,
    -1,
    1.0,
    0.5,
    2**31,
    10**30,
    1e999,
    "",
    "1/2",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"": {}},
]
SHAPES = [{"fraction": "1/3"}, {"fraction": "9" * 400 + "/1"}, {"infinity": -1}, {"s1": 1}, ["s1", "s1"]]


def in_bytes(random, data):
    at = random.randrange(len(data) + 1)
    return random.choice(
        [
            data[:at],
            data[:at] + data[at + random.randint(1, 8) :],
            data[:at] + random.randbytes(1) + data[at + 1 :],
            data[:at] + bytes([random.randrange(32, 127)]) + data[at:],
        ]
    )


def in_tokens(random, text, words):
    """Most changes keep a token's kind, so that the damage gets past the grammar."""
    tokens = TOKEN.findall(text) or [""]
    at = random.choice([i for i, token in enumerate(tokens) if token.strip()] or [0])
    alike = [each for each in tokens if _kind(each) == _kind(tokens[at])]
    fitting = NUMBERS if _kind(tokens[at]) == "number" else alike
    tokens[at] = random.choice(
        [
            *random.choices(fitting, k=3),
            random.choice(alike),
            random.choice(words),
            f"{random.choice(words)} {tokens[at]}",
            random.choice(tokens),
            random.choice(ODD),
            "",
        ]
    )
    return "".join(tokens)


def _kind(token):
    return "number" if token[:1].isdigit() else "word" if token[:1].isalpha() else token[:1]


def in_brackets(random, text, words):
    """A bracketed part or a line is dropped, doubled, emptied, replaced by another or buried."""
    spans, opened = [line.span() for line in re.finditer(r".+\n?", text)] or [(0, 0)], []
    for bracket in re.finditer(r"[(\[{]|([)\]}])", text):
        if not bracket[1]:
            opened.append(bracket.start())
        elif opened:
            spans.append((opened.pop(), bracket.end()))
    (start, end), other = random.choice(spans), text[slice(*random.choice(spans))]
    part, depth = text[start:end], random.choice([1, 1, 1, 45, 95, 240, 3000])
    opening = random.choice(["(", f"({random.choice(words)} "])
    changed = random.choice(
        [
            "",
            part * 2,
            part[:1] + part[-1:],
            part[1:-1],
            other,
            other,
            part + other,
            opening * depth + part + ")" * depth,
        ]
    )
    return text[:start] + changed + text[end:]


def in_json(random, text):
    """An entry is dropped, renamed, or replaced by another or by a value of another type."""
    holders = [[json.loads(text)]]
    entries = []
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            entries.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    (holder, key), (source, name) = random.choices(entries, k=2)
    if random.random() < 0.25 and holder is not holders[0]:
        value = holder.pop(key)
        if isinstance(holder, dict) and random.random() < 0.5:
            holder[random.choice([str(name), *ODD])] = value
    else:
        holder[key] = random.choice([json.loads(json.dumps(source[name])), random.choice(VALUES + SHAPES)])
    return json.dumps(holders[0][0])


def mutated(random, text, words):
    """The bytes of the text after one to three changes."""
    changes = random.choice([1, 1, 1, 2, 3])
    level = random.choice(["bytes", "tokens", "tokens", "structure", "structure"])
    data = text.encode()
    for _ in range(changes):
        if level == "bytes":
            data = in_bytes(random, data)
        elif level == "tokens":
            data = in_tokens(random, data.decode(), words).encode()
        elif text.startswith("{") and random.random() < 0.8:
            return in_json(random, text if changes == 1 else in_json(random, text)).encode()
        else:
            data = in_brackets(random, data.decode(), words).encode()
    return data
