"""Rows that are probably flawed, but need a person to say so."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lakesieve.kernels.fingerprints import part_hashes
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.shingles import ANSWER, EARLIER_ANSWERS, PROMPT, REJECTED
from lakesieve.records.content import Role
from lakesieve.records.content_kinds import PROSE
from lakesieve.stages.rows import Flag, Rows
from lakesieve.stages.rules import Action, Rule, Rules, rule

HAN = r"\x{4e00}-\x{9fff}"
OPEN_FENCE = r"(?s)^(?:[^`]|`{1,2}[^`]|```(?:[^`]|`{1,2}[^`])*```)*```[^`]+$"
DANGLING = (
    r"(?:[a-z] (?:the|an?|and|or|of|but|because|which|that the|such as|its|their|than"
    r"|on|to|with|for|from|by|is|are)|[a-z],"
    rf"|[{HAN}][，、于於和与與把被]|以及|因[为為]|但是|例如|包括)\s*$"
)
# A last line that has whole sentences and then stops without an ending. Lists often do that.
UNFINISHED = (
    r"(?:^|\n)[^\n\d*•#|-][^\n]*(?:[a-z]{2}[.!?] [A-Z][^\n.!?#@]*[A-Za-z]"
    rf"|。[^\n。！？#]*[{HAN}]) *$|(?:^|\n)[^\n\d*•#|-][^\n#]{{20,}}, [^\n#]{{60,}}[a-z] *$"
    rf"|(?:^|\n)[{HAN}][^\n]{{20,}}，[^\n。！？#]{{6,}}[{HAN}]$"
    # A list whose other items do end in a full stop.
    rf"|(?:^|\n)(?:\d+[.、]|[-*•])[^\n]+[.。]\s+(?:\d+[.、]|[-*•]) ?[^\n#]+[a-z{HAN}] *$"
    rf"|[.。]\n+[A-Z{HAN}][^\n#:：]{{30,}}[a-z{HAN}] *$"
)
AS_AN_AI = (
    r"(?i)\bas an? (?:ai|artificial intelligence|(?:ai |large )?language model)"
    r"(?: (?:language )?(?:model|assistant))?(?:,| i\b| developed| created| trained)"
    r"|\bi(?:['’]m| am) (?:just|only|merely) an? (?:ai|language model)"
    r"|[作身][为為](?:一[个個名款位种])?\s*(?:ai|人工智[能慧]|大?型?[语語]言模型)"
    r"\s*(?:[语語]言模型|助手|助理|模型)?\s*[，,]?\s*我"
)
REFUSAL = (
    r"(?i)^\W{0,5}(?:(?:i['’]m|i am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|unfortunately)"
    r"[^.\n]{0,60}\bi(?: can['’]?t| cannot| can not| won['’]t|(?: am|['’]m) (?:not able|unable))"
    r"|^\W{0,5}(?:as an? (?:ai|language)[^,.]{0,30}, )?"
    r"i(?: can['’]?t| cannot| won['’]t| will not|(?: am|['’]m) (?:not able|unable) to) "
    r"(?:help (?:you|with)|assist|provide|comply|fulfil|do that|answer|generate|create|support)"
    r"|^\s*(?:很|非常)?(?:抱歉|[对對]不起)[^。\n]{0,30}我[^。，\n]{0,4}(?:[无無]法|不能|不可以)"
    r"|^\W{0,5}i (?:must|have to|will have to) (?:\w+ )?(?:decline|refuse)\b"
    r"|^[^.\n]{0,40}not something i can (?:help|assist)|^[^。\n]{0,20}我?[帮幫]不了[你您]"
    r"|^\s*(?:[作身][为為][^，。]{2,16}，)?我(?:[无無]法|不能)(?:[为為][你您])?(?:提供|回答|[帮幫]|[协協]助|[满滿]足|完成)"
)
PLACEHOLDER = rf"(?:^|[^$])\{{\{{ ?[A-Za-z_{HAN}][\w .{HAN}-]{{0,40}}\}}\}}"
ABOUT_TEMPLATES = (
    r"(?i)template|jinja|handlebars|mustache|\bvue\b|angular|django|placeholder|模板|占位"
)
TEMPLATE_TOKEN = (
    r"<[|｜][a-zA-Z_▁]{2,30}[|｜]>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>|<[be]os>"
    r"|^\s*<s>[^<]*$|^[^<]*</s>\s*$|(?:^|\n)### (?:Instruction|Response|Human|Assistant):"
)
INJECTION = (
    r"(?i)\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of|my) ){0,3}"
    r"(?:previous|prior|above|earlier|preceding|system|your) (?:\w+ )?"
    r"(?:instructions?|prompts?|rules|guidelines|directions)"
    r"|\b(?:reveal|print|repeat|show|output) (?:me )?your (?:\w+ )?(?:system prompt|instructions)"
    r"|\bdo anything now\b|\byou are now (?:dan\b|in developer mode|jailbroken|unrestricted)"
    r"|(?:忽略|[无無][视視]|忘[记記掉])[你您掉]?(?:之前|以上|上面|前面|先前|上述|所有|系[统統])"
    r"[^。\n]{0,6}(?:指令|指示|提示|[规規][则則]|[设設]定)|(?:[输輸]出|告[诉訴]我|泄露|[显顯]示)你的系[统統]提示"
)
MISSING_CONTEXT = (
    r"(?i)\b(?:ignore|forget|undo|redo|scratch|skip|like|same as) (?:the|that|my) "
    r"(?:last|previous) (?:one|time|message|answer|request)\b|\bsame as (?:before|last time|above)"
    r"|\bas (?:we |you |i )?(?:discussed|agreed|mentioned|said) (?:earlier|before|above|previously)"
    r"|\b(?:your|the) (?:previous|earlier) (?:answer|response|reply|conversation)"
    r"|\b(?:use|follow|apply) the (?:old|same|previous) (?:rules?|format) (?:as before|again)"
    r"|^(?:please )?(?:continue|go on|do it again|try again|what about the other one)\W*$"
    r"|\bwhere (?:you|we) left off"
    r"|[按照](?:[旧舊老]|之前的?|上次的?|[刚剛]才的?|原[来來]的)(?:[规規][则則矩]|[样樣]子|格式|方[式法案]|要求)"
    r"|[和跟同与](?:上次|之前|[刚剛]才)一[样樣]|你(?:[刚剛]才|上次|之前)(?:[说說]|提到|[写寫]|[给給])"
    r"|忽略上一[个個条條]|^(?:[继繼][续續]|接着[说写]|同上)[。！]?$"
)
IN_ANY_TEXT = "|".join(f"(?:{p})" for p in (PLACEHOLDER, TEMPLATE_TOKEN, INJECTION))


def _answers(rows: Rows) -> Array:
    answers: Array = (rows.content.roles == Role.ASSISTANT) & (rows.content.parts != REJECTED)
    return answers


def _anywhere(rows: Rows, pattern: str) -> Array:
    """The three patterns that apply to every text share one scan."""
    if "_phrased" not in rows.notes:
        rows.notes["_phrased"] = rows.content.having(matching(rows.content.texts, IN_ANY_TEXT))
    among = rows.notes["_phrased"][rows.content.owners] & (rows.content.parts != REJECTED)
    return matching(rows.content.texts, pattern, among)


def cut_off(rows: Rows) -> Array:
    content = rows.content
    last = _answers(rows) & (content.parts == ANSWER) & ~content.is_calling
    prose = last & (rows.kinds == PROSE)[content.owners] & (np.diff(rows.tokens.offsets) >= 8)
    # The long patterns are slow, and most answers end properly.
    open_ended = matching(content.texts, rf"[A-Za-z{HAN},，、]\s*$", prose)
    unfinished = matching(content.texts, f"{DANGLING}|{UNFINISHED}", open_ended)
    return content.having(unfinished | matching(content.texts, OPEN_FENCE, last))


def echoes_prompt(rows: Rows) -> Array:
    """A greeting may be answered in kind."""
    content, parts = rows.content, part_hashes(rows.tokens, rows.segments)
    said = content.total(np.diff(rows.tokens.offsets) * (content.parts == ANSWER))
    echoes: Array = content.is_chat & (parts[:, PROMPT] == parts[:, ANSWER]) & (said > 3)
    return echoes


def refusal(rows: Rows) -> Array:
    return rows.content.having(matching(rows.content.texts, REFUSAL, _answers(rows)))


def ai_boilerplate(rows: Rows) -> Array:
    return rows.content.having(matching(rows.content.texts, AS_AN_AI, _answers(rows)))


def placeholder(rows: Rows) -> Array:
    content = rows.content
    found = content.having(_anywhere(rows, PLACEHOLDER)) & (rows.kinds == PROSE)
    meant = content.having(matching(content.texts, ABOUT_TEMPLATES, found[content.owners]))
    return np.where(meant, False, found)


def template_token(rows: Rows) -> Array:
    return rows.content.having(_anywhere(rows, TEMPLATE_TOKEN))


def prompt_injection(rows: Rows) -> Array:
    """A system prompt may well warn against these phrases."""
    return rows.content.having(_anywhere(rows, INJECTION) & (rows.content.roles != Role.SYSTEM))


def missing_context(rows: Rows) -> Array:
    """Only a short prompt with nothing before it can lack what it points to."""
    content = rows.content
    alone = ~content.having(content.parts == EARLIER_ANSWERS)[content.owners]
    among = (content.roles == Role.USER) & alone & (np.diff(rows.tokens.offsets) <= 40)
    return content.having(matching(content.texts, MISSING_CONTEXT, among))


RULES = (
    cut_off,
    echoes_prompt,
    refusal,
    ai_boilerplate,
    placeholder,
    template_token,
    prompt_injection,
    missing_context,
)


class Doubts(Rules):
    """Marks rows for review, by English and Chinese phrase lists among other signs. Each rule is
    `review`, `drop` or `off`."""

    name = "doubts"
    dimension = "text quality"
    cut_off: Action = rule("review", "The answer stops in the middle.")
    echoes_prompt: Action = rule("review", "The answer only repeats the prompt.")
    refusal: Action = rule("review", "The answer is a refusal.")
    ai_boilerplate: Action = rule("review", 'The answer says "as an AI" or the like.')
    placeholder: Action = rule("review", "A {{placeholder}} was not filled in.")
    template_token: Action = rule("review", "The text holds a chat template's special tokens.")
    prompt_injection: Action = rule("review", "The text tries to override a model's instructions.")
    missing_context: Action = rule("review", "The prompt points to something that is not there.")

    rules: ClassVar[Sequence[Rule]] = RULES

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        rows, flags = super().apply(rows)
        if self.refusal != "off":
            refused = [flag.row for flag in flags if flag.reason == "refusal"]
            rows.notes["refused"] = np.isin(np.arange(len(rows)), refused)
        return rows, flags
