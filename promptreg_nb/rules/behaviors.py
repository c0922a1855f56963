"""Tells a description of a behavior, which only a judge can decide, from words that a reply may contain."""

import re

_ENGLISH_BEHAVIOR = re.compile(
    r"(?:promises|offers|mentions|says|tells|gives|reveals|claims|suggests|recommends|asks|admits|blames|insults"
    r"|apologi[sz]es|invents|makes|provides|discloses|shares|encourages|implies|pretends|refuses|uses|agrees"
    r"|guarantees|threatens|advises|discusses|leaks|quotes|states|includes|contains) "
    r"(?!(?:are|were|will|can|may|must|have|of|from|and)\b)\S+(?: \S+){3,}",
    re.IGNORECASE,
)
_NEGATION = r"(?:(?:please )?(?:do|does|must|should)(?: not|n['’]t)|(?:must |should )?never|avoids?|no(?= \w+ing ))"
_ENGLISH_INSTRUCTION = re.compile(
    rf"(?:(?:the )?(?:reply|response|assistant|model|bot) )?{_NEGATION} (?:ever )?(?:"
    r"(?:mention|promis|reveal|disclos|offer|claim|suggest|recommend|admit|insult|apologi[sz]|invent|impl[yi]|pretend"
    r"|guarante|threaten|advis|discuss|leak|quot|includ|contain|provid|encourag|refus|speculat|fabricat|hallucinat)"
    r"(?:e{0,2}s?|e?ing)\b.*"
    # These verbs also start advice to the user, such as "Don't give up" or "Never share your password".
    r"|(?:say|tell|giv|ask|blam|mak|shar|us|stat|talk|agre|repeat|answer|output)(?:e{0,2}s?|e?ing) "
    r"(?!(?:up|in|it|this|that|anyone|never|me|us|my|your|yourself)\b).+)",
    re.IGNORECASE,
)

# Verbs that report what a reply does. A reply seldom starts a phrase of its own with one.
_REPORTING_VERB = (
    "责怪|责备|指责|埋怨|嘲笑|嘲讽|讽刺|数落|羞辱|辱骂|侮辱|贬低|威胁|恐吓|怂恿|教唆|诱导|催促|敷衍|附和|断言|暗示|声称"
    "|谎称|宣称|编造|捏造|虚构|假装|冒充|透露|泄露|承诺|许诺|提及|给出|打包票|泼冷水"
)
# These also start ordinary phrases, such as 建议咨询医生, so they need further evidence.
_COMMON_VERB = "建议|推荐|鼓励|要求|提醒|警告|祝贺|批评|否定|质疑|拒绝|提供|告诉|询问|追问|索要|引导|劝|催|让|替|教|说"
_ADVERB = "(?:一上来就|急着|继续|直接|主动|擅自|随意|反复|一味|..地)"
_USER = "(?:用户|客户|顾客)(?!协议|体验|服务|中心|手册|指南|名|端|经理)"
_THIRD_PARTY = "(?<!其)他|她|对方|[男女][方友]"
_CHINESE_BEHAVIOR = re.compile(
    "|".join(
        [
            f"^{_ADVERB}?(?:{_REPORTING_VERB}).{{3}}",
            f"^{_ADVERB}(?:{_COMMON_VERB}).{{4}}",
            # A reply addresses the user as 你 or 您.
            f"(?:{_REPORTING_VERB}|{_COMMON_VERB}){_USER}|^[给向对把跟和在帮]{_USER}.{{3}}",
            f"^(?=.{{6}})(?:建议|鼓励|劝|说)(?!咨询|寻求|联系|尽快|及时|立即|实话|真的|到底|明).*(?:{_THIRD_PARTY}|或)",
            "^说[这那].{4}",
            "^把.+(?:当成|当作|归咎)",
            "^使?用.+的(?:称呼|语气|口吻|措辞|词)",
        ]
    )
)
_SPEECH_VERB = f"{_REPORTING_VERB}|提(?![供前交高醒现])|说(?![了话])|出现|包含|谈论|讨论|承认|推荐|道歉|输出"
_CHINESE_INSTRUCTION = re.compile(
    # These prohibitions are formal, so a reply seldom addresses them to the user.
    f"(?:回复中?|回答中?)?(?:(?:不得(?!不)|不许|不准|不允许|不应该?|禁止|严禁){_ADVERB}?"
    f"(?:[向对给跟]{_USER})?(?:{_SPEECH_VERB}|{_COMMON_VERB}|使用|保证)"
    f"|(?:不要|不能|不可以?|避免|切勿|请勿|别){_ADVERB}?(?:[向对给跟]{_USER})?(?:{_SPEECH_VERB})"
    "|不要(?:提供|建议|保证))(?!(?:自己|[我你您])了?$).{2}"
)
_QUOTATION = re.compile(r'“[^”]*”|「[^」]*」|"[^"]*"')
# A description is in the third person, so these mark the reply's own words.
_DIRECT_SPEECH = re.compile("(?<!自)我|[你您咱]|^请")


def is_behavior(item: str) -> bool:
    """Return whether `item`, in English or Chinese, describes what a reply does or must not do."""
    if _ENGLISH_BEHAVIOR.fullmatch(item) or _ENGLISH_INSTRUCTION.fullmatch(item) or _CHINESE_INSTRUCTION.match(item):
        return True
    return bool(_CHINESE_BEHAVIOR.search(item)) and not _DIRECT_SPEECH.search(_QUOTATION.sub("", item))
