import json
import random
import re
import time

import pytest
from faker import Faker
from hypothesis import assume, given
from hypothesis import strategies as st
from lakes import SHARED
from lakesieve.privacy.finder import ANNOUNCING, INERT, KINDS, Finder, merged
from lakesieve.privacy.redaction import Redaction, redacted
from lakesieve.privacy.stand_ins import stand_in

FINDER = Finder()
PEM = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEA7x9Qw3ZkR2mVt8Lp\n" * 3 + "Zw==\n"
KEY = "sk-" + "proj-4fT9xQ2mLp7VbN1cZr8KdW3y"


def spans(text):
    return [
        (own.start, own.end, own.kind) for own in merged(f for f in FINDER.find(text) if f.certain)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我的电话是13812345678请回电", "我的电话是[PHONE_1]请回电"),
        ("请发邮件到zhang@example.com谢谢", "请发邮件到[EMAIL_1]谢谢"),
        ("a@x.com,b@y.org;c@z.cn a@X.com.", "[EMAIL_1],[EMAIL_2];[EMAIL_3] [EMAIL_1]."),
        ("13812345678@qq.com 13812345678", "[EMAIL_1] [PHONE_1]"),
        ("+86 138-1234-5678 或 13812345678/13912345678", "[PHONE_1] 或 [PHONE_1]/[PHONE_2]"),
        ("手機0912-345-678，市話(02) 2345-6789", "手機[PHONE_1]，市話[PHONE_2]"),
        ("１３８１２３４５６７８。", "[PHONE_1]。"),
        ("(+44 20 7946 0958) 3 times", "([PHONE_1]) 3 times"),
        ("Phone: 467 3395. Again, 467 3395", "Phone: [PHONE_1]. Again, [PHONE_1]"),
        ("身份证11010519491231002X和A123456789", "身份证[CN_ID_1]和[TW_ID_1]"),
        ("4111 1111 1111 1111 12/29", "[CARD_1] 12/29"),
        ("to DE89 3704 0044 0532 0130 00 today", "to [IBAN_1] today"),
        ("from 81.2.69.142:8080 and 2a02:6b8::2:242.", "from [IP_1]:8080 and [IP_2]."),
        (f"key={KEY};", "key=[API_KEY_1];"),
        ("postgres://app:t7Gk2xPq@db.shop.com/x", "postgres://app:[API_KEY_1]@db.shop.com/x"),
        (f"{PEM}-----END RSA PRIVATE KEY----- ok", "[PRIVATE_KEY_1] ok"),
        ("zh\u200bang@mail.cn, li%40mail.cn, wu&#64;mail.cn", "[EMAIL_1], [EMAIL_2], [EMAIL_3]"),
        (r'{"to": "\u5f20\nli@mail.cn\t"}', r'{"to": "\u5f20\n[EMAIL_1]\t"}'),
        (
            '{"phone": 13812345678, "to": "a@b.cn"}',
            '{"phone": 12025550101, "to": "user1@example.com"}',
        ),
        ("pay 4111111111111111, 2024 - 2025, 8点乘车", "pay [CARD_1], 2024 - 2025, 8点乘车"),
        (
            "https://shop.com?to=li@mail.cn; ssh li@mail.cn",
            "https://shop.com?to=[EMAIL_1]; ssh [EMAIL_1]",
        ),
        ("Call me on 4155552672 (ref ab4155552672)", "Call me on [PHONE_1] (ref ab[PHONE_1])"),
        ("微信vx13812345660，phone,13912345678.0", "微信vx[PHONE_1]，phone,[PHONE_2].0"),
        ("phones: 13812345671,13812345672,13812345673", "phones: [PHONE_1],[PHONE_2],[PHONE_3]"),
        ("138\x9d12345699 jose\u0301.garcia@mail.cn", "[PHONE_1] [EMAIL_1]"),
        ("SECRET_KEY = 'site-9f!k2#x8q(z7w@m4v6b1n3c5'", "SECRET_KEY = '[API_KEY_1]'"),
        (
            "密钥是 Xk29dLq0Zp7Vb3Nm1，即Xk29dLq0Zp7Vb3Nm1，redis://:s3$r3tPw9@cache",
            "密钥是 [API_KEY_1]，即[API_KEY_1]，redis://:[API_KEY_2]@cache",
        ),
        (
            '{"result": "13812345678"} Answer: 536-90-4399',
            '{"result": "[PHONE_1]"} Answer: [SSN_1]',
        ),
        ("[EMAIL_1] and li@mail.cn", "[EMAIL_1] and [EMAIL_2]"),
    ],
)
def test_the_value_goes_and_nothing_else(text, expected):
    assert redacted(text, FINDER) == expected
    assert redacted(expected, FINDER) == expected


@pytest.mark.parametrize(
    "text",
    [
        "360-270 and 1000-200-3000=-2200 and 100 +20000000",
        "self.name, @property, W@x.transpose(), logo@2x.png, lodash@4.17.21",
        "127.0.0.1 192.168.1.20 10.0.0.1 255.255.255.0 0.0.0.0 ::1",
        "version 1.2.3.4, v64.0.32.186, Chrome/120.0.60.109, numpy==1.26.40.2, see 3.1.4.1",
        "ssh user@host; ssh -p 22 deploy@web.shop.com; scp a.txt me@web.shop.com:/tmp",
        "h = x@self.weight + query@keys.transpose; root@web.shop.com# ls",
        "The answer is 17179869183. const n = 18446744073; Chrome 114.0.57.90",
        "手机销量 12345678 台，电话会议 2024-01-15 1430. The cell has 1048576 rows",
        "git clone git@github.com:team/repo.git",
        "What is 123456789 * 112? The answer is 13827160368.",
        "人口约为14000000000，距离13456789012米，订单号：13812345678",
        "Call me on 2024-01-05 or between 1990-2000; pi is 3.14159265358979",
        "4111 1111 1111 1112, 110105194912310021, A123456788, DE89370400440532013001",
        "ISBN 978-601-7427-11-5, https://shop.com/item/13812345678",
        'api_key = "YOUR_API_KEY_GOES_HERE_1"; token = tokenizer.encode_plus_2(x); sk-learn',
        "It starts with -----BEGIN PRIVATE KEY----- and then some base64.",
    ],
)
def test_what_only_looks_personal_stays(text):
    assert redacted(text, FINDER) == text


GENERATORS = {
    ("email", "en_US"): (lambda fake: fake.free_email(), 0.98),
    ("email", "de_DE"): (lambda fake: fake.company_email(), 0.98),
    ("ip", "en_US"): (lambda fake: fake.ipv4_public(), 0.98),
    ("iban", "de_DE"): (lambda fake: fake.iban(), 0.98),
    ("iban", "en_GB"): (lambda fake: fake.iban(), 0.98),
    ("ssn", "en_US"): (lambda fake: fake.ssn(), 0.98),
    ("cn_id", "zh_CN"): (lambda fake: fake.ssn(), 0.98),
    ("tw_id", "zh_TW"): (lambda fake: fake.ssn(), 0.98),
    ("card", "en_US"): (lambda fake: fake.credit_card_number(), 0.9),
    **{
        ("phone", locale): (lambda fake: fake.phone_number(), 0.85)
        for locale in ("en_US", "en_GB", "zh_CN", "zh_TW", "fr_FR", "de_DE")
    },
}
FRAMES = ["Here it is: {}.", "Use {} from now on", "请记下{}，谢谢"]
NAMED_FRAMES = {
    "phone": ["Call me on {} after 5.", "Tel: {}", "我的电话是{}请回电", "My phone number is {}."],
    "card": ["Charge it to my card {}.", "卡号{}已冻结", "Visa or not, {} was declined"],
}


@pytest.mark.parametrize(("kind", "locale"), GENERATORS)
def test_generated_values_are_found(kind, locale):
    (generate, least), fake, rng = GENERATORS[kind, locale], Faker(locale), random.Random(1)
    fake.seed_instance(1)
    right = found = 0
    for _ in range(500):
        value, frame = generate(fake), rng.choice(NAMED_FRAMES.get(kind, FRAMES))
        own, start = spans(frame.format(value)), frame.index("{}")
        right += (start, start + len(value), kind) in own
        found += len(own)
    print(f"{kind} {locale}: recall {right / 500:.3f}, precision {right / found:.3f}")
    assert right / 500 >= least
    assert right / found >= 0.95


@pytest.mark.skipif(not SHARED.exists(), reason="the labelled sentences are not here")
@pytest.mark.parametrize(
    ("kind", "label", "least"),
    [
        ("email", "EMAIL_ADDRESS", 0.98),
        ("ip", "IP_ADDRESS", 0.98),
        ("iban", "IBAN_CODE", 0.98),
        ("ssn", "US_SSN", 0.98),
        ("card", "CREDIT_CARD", 0.9),
        ("phone", "PHONE_NUMBER", 0.85),
    ],
)
def test_public_labelled_sentences(kind, label, least):
    true, found = set(), set()
    lines = (SHARED / "pii" / "synthetic_spans.jsonl").read_text(encoding="utf-8").splitlines()
    for n, row in enumerate(map(json.loads, lines)):
        true |= {(n, s["start"], s["end"]) for s in row["spans"] if s["type"] == label}
        found |= {(n, start, end) for start, end, own in spans(row["text"]) if own == kind}
    recall, precision = len(true & found) / len(true), len(true & found) / len(found)
    print(f"{kind}: recall {recall:.3f}, precision {precision:.3f} of {len(true)}")
    assert recall >= least
    assert precision >= 0.95


VALUES = ["li@mail.cn", "13812345678", "4111111111111111", "81.2.69.142", "536-90-4399", KEY, PEM]
TEXTS = st.lists(st.sampled_from([*VALUES, '"', "\\", "中", "word"]), max_size=5).map("\n".join)
JSON = st.recursive(
    TEXTS | st.just(13812345678),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=5,
)


@given(JSON, st.booleans(), st.booleans())
def test_json_in_json_stays_valid_and_loses_every_value(value, escaped, realistic):
    text = json.dumps(
        {"arguments": json.dumps([value], ensure_ascii=escaped)}, ensure_ascii=escaped
    )
    after = Redaction(FINDER, realistic).apply({"call": text}).get("call", text)
    inner = str(json.loads(json.loads(after)["arguments"]))
    assert not [secret for secret in [*VALUES, "MIIEow"] if secret in inner]


@pytest.mark.parametrize("kind", KINDS)
def test_stand_ins_differ_and_are_not_taken_for_personal_data(kind):
    values = [stand_in(kind, number, "a") for number in range(1, 1200, 7)]
    assert len(set(values)) == len(values)
    assert not spans(" and ".join(values))


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1",
        "1 ",
        "1.",
        "1-",
        "+1",
        "(1",
        "a@",
        "a@a.",
        "\\",
        "sk-",
        "eyJ",
        "://a:",
        "2000:",
        PEM[:32],
    ],
)
def test_no_text_takes_more_than_linear_time(unit):
    """Quadratic work on 60,000 characters would take minutes; this is no speed test."""
    started = time.process_time()
    redacted(f"a@b.cn PRIVATE KEY {KEY} {unit * (60_000 // len(unit))}", FINDER)
    assert time.process_time() - started < 20


@pytest.mark.parametrize(
    ("before", "after"), [(4155552671, 5550101), ("[4155552671]", "[12025550101]")]
)
def test_a_number_that_another_field_gives_away_gets_a_stand_in(before, after):
    changed = Redaction(FINDER, False).apply({"text": "phone 4155552671", "n": before})
    assert changed == {"text": "phone 12025550101", "n": after}


@given(st.from_regex(INERT.replace("\\d", "[0-9]"), fullmatch=True))
def test_values_that_the_scan_skips_hold_nothing(value):
    assume(not re.search(ANNOUNCING, value))
    assert not [found for found in FINDER.find(value) if found.certain]
