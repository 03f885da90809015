import lakesieve
import pytest
from chat_models import RIGHT, SMOL, WORDS, chats, model
from exports import exported, manifest_of
from hypothesis import given
from hypothesis import strategies as st
from lakes import chat, cli, documents, number
from lakesieve import InputError
from lakesieve.models import chat_tokenizers


def checked(lakes, records, template=RIGHT, **options):
    options.setdefault("tokenizer", model(lakes.folder / "model", template))
    return lakes.run("template", records, **options)


def faults(run):
    return {own["reason"]: own["rows"] for own in run.summary["findings"]}


@pytest.fixture(params=["bytes", "pieces", SMOL])
def tokenizer(request, tmp_path):
    if request.param != SMOL:
        return str(model(tmp_path / request.param, style=request.param))
    try:
        chat_tokenizers.fetched(SMOL)
    except InputError:
        pytest.skip("the Hub cannot be reached")
    return SMOL


def test_tokens_and_loss_are_those_of_transformers(lakes, tokenizer):
    from transformers import PreTrainedTokenizerFast

    oracle, records, limit = PreTrainedTokenizerFast.from_pretrained(tokenizer), chats(300), 60

    def ids(messages, **options):
        return oracle.apply_chat_template(messages, return_dict=False, **options)

    sizes, loss, answerless = [], 0, 0
    for messages in (own["messages"] for own in records):
        whole, taught = ids(messages), set()
        for at in (n for n, own in enumerate(messages) if own["role"] == "assistant"):
            prompt = ids(messages[:at], add_generation_prompt=True)
            start = max(n for n in range(len(prompt) + 1) if prompt[:n] == whole[:n])
            taught |= {*range(start, min(whole.index(oracle.eos_token_id, start) + 1, limit))}
        sizes.append(len(whole))
        loss, answerless = loss + len(taught), answerless + (not taught)
    run = checked(lakes, records, tokenizer=tokenizer, max_length=limit)
    metrics, cut = run.metrics("template"), sum(size > limit for size in sizes)
    assert (metrics["tokens_total"], metrics["tokens_max"]) == (sum(sizes), max(sizes))
    assert (metrics["truncated_share"], metrics["answer_cut_away"]) == (cut / 300, answerless)
    assert metrics["loss_share"] == loss / sum(min(size, limit) for size in sizes)
    assert faults(run).keys() - {"prompt_mismatch"} == {"truncated", "answer_cut_away"}


def test_words_are_cached_only_where_that_gives_the_same_ids(tokenizer):
    loaded = chat_tokenizers.fetched(tokenizer).loaded

    @given(
        st.lists(
            st.lists(st.sampled_from([*WORDS, "</s>", "<|im_end|>"]) | st.text()).map(" ".join)
        )
    )
    def same(texts):
        expected = loaded.tokenizer.encode_batch(texts, add_special_tokens=False)
        assert loaded.ids(texts) == [own.ids for own in expected]

    same()
    assert loaded._words._cuts == ("pieces" not in tokenizer)


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{{ bos_token }}" + RIGHT, "doubled_bos"),
        (RIGHT.replace("{{ bos_token }}", ""), "missing_bos"),
        (RIGHT.replace("{{ eos_token }}", ""), "missing_eos"),
        (RIGHT.replace("{{ eos_token }}", "{{ eos_token * 2 }}"), "doubled_eos"),
        (RIGHT.replace("<|assistant|>\n", "<|assistant|> \n"), "prompt_mismatch"),
        (RIGHT.replace("in messages", "in messages if m.role != 'system'"), "text_dropped"),
        (
            "{{ raise_exception('No system turns') if messages[0].role == 'system' }}" + RIGHT,
            "refused",
        ),
    ],
)
def test_each_wrong_template_fails_for_its_own_fault(lakes, template, fault):
    run = checked(lakes, [chat(f"Q{n}?", f"A{n}.", "Be brief.") for n in range(4)], template)
    assert (run.summary["verdict"], faults(run)) == ("fail", {fault: 4})


def test_a_right_template_passes_and_a_second_bos_from_the_tokenizer_warns(lakes):
    records = [chat("猫?", "猫。"), {"prompt": "Q?", "chosen": "Yes", "rejected": "Yes, yes"}]
    assert checked(lakes, records).summary["verdict"] == "pass"
    run = checked(lakes, records, tokenizer=model(lakes.folder / "adding", adds_bos=True))
    assert (run.summary["verdict"], run.metrics("template")["bos_added_twice"]) == ("warn", 2)


def test_a_prompt_that_ends_inside_a_token_is_no_prefix(lakes):
    spaced = RIGHT.replace("|>\n", "|> ")
    assert faults(checked(lakes, [chat("the", "cat sat")], spaced)) == {"prompt_mismatch": 1}


def test_curate_marks_or_drops_the_rows_that_would_be_spoilt(lakes):
    long = "Is it so that " + " ".join(f"n{n}" for n in range(99))
    records = [chat("Fine?", "Yes."), chat("Stop?", "Say </s> now."), chat(long, "No.")]
    options = {"tokenizer": model(lakes.folder / "model"), "max_length": 50}
    run = lakes.curate(records, **options, template={"drop": "answer_cut_away"})
    assert (run.kept, run.removed) == ([1, 2], {3: "answer_cut_away"})
    assert (2, "special_token", None) in run.found("review")
    assert [number(row) for row in lakes.curate(records, **options).data] == [1, 2, 3]


def test_documents_need_no_template_and_chats_do(lakes):
    run = checked(lakes, documents("the cat", "the cat " * 20), None, max_length=10)
    assert (faults(run), run.metrics("template")["loss_share"]) == ({"truncated": 1}, 1)
    with pytest.raises(InputError, match="has no chat template"):
        checked(lakes, chats(1), None)
    file = lakes.file(RIGHT, "chat.jinja")
    assert checked(lakes, [chat("a", "b")], None, chat_template=file).summary["verdict"] == "pass"


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages.__class__.__init__.__globals__ }}",
        "{{ cycler.__init__.__globals__.os.getcwd() }}",
        "{{ messages.append(1) }}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{{ 'a' * 9999999999 }}",
        "{{ 9 ** 999999999 }}",
    ],
)
def test_a_template_cannot_leave_its_sandbox_or_run_on(lakes, template):
    with pytest.raises(InputError, match="template is unsafe"):
        checked(lakes, chats(1), template)


def test_unusable_tokenizers_are_named(lakes):
    with pytest.raises(InputError, match="broken at line 2"):
        checked(lakes, chats(1), "a\n{% for %}")
    for name, cause in (
        (lakes.folder, "has no tokenizer.json"),
        ("./gone", "not a model's folder"),
    ):
        done = cli(
            "template", lakes.file(chats(1)), "--out", lakes.folder / "a", "--tokenizer", name
        )
        assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_later_change_of_the_tokenizer_is_caught(lakes):
    folder, lake = model(lakes.folder / "model"), lakes.dedup([chat("a", "b")]).lake
    export = exported(lakes, lake, tokenizer=folder)
    assert manifest_of(export)["template"]["details"]["samples"][0]["ids"]
    assert lakesieve.verify(export, str(folder))["verdict"] == "pass"
    model(folder, seed=1)
    assert cli("verify", export, "--tokenizer", folder).returncode == 1
    summary = lakes.run("template", lake, lake, tokenizer=folder).summary
    assert "the tokenizer has changed" in summary["messages"][0]


def test_a_wrong_template_stops_an_export(lakes):
    folder = model(lakes.folder / "model", RIGHT.replace("{{ eos_token }}", ""))
    done = cli("export", lakes.file(chats(3)), "--to", lakes.folder / "x", "--tokenizer", folder)
    assert (done.returncode, (lakes.folder / "x").exists()) == (1, False)
