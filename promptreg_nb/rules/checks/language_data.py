"""The languages that the `language` check supports, with their scripts and most common words."""


class Language:
    def __init__(self, name: str, script: str, words: str = "") -> None:
        self.name = name
        self.script = script
        # The most common words. Empty if the script identifies the language.
        self.words = frozenset(words.split())


LANGUAGES = {
    "en": Language(
        "English",
        "Latin",
        """the and of to in a is it that you your for with this are was be have has not on as at by or from we they he
        she i my me can will would what how why when where which who do does did an if but so there their our about
        no yes please sorry thanks thank hello sure here should could been were his her its them""",
    ),
    "es": Language(
        "Spanish",
        "Latin",
        """el la los las de del que y en un una es por para con no se su sus al lo a o como más pero mi me tu te está
        son muy hay qué cómo dónde cuál puedo puede este esta le ha sí hola gracias favor""",
    ),
    "pt": Language(
        "Portuguese",
        "Latin",
        """o a os as de do da dos das que e em um uma é por para com não se seu sua no na ao como mais mas meu minha me
        você está são muito onde qual posso pode este esta eu foi sim olá obrigado obrigada favor""",
    ),
    "fr": Language(
        "French",
        "Latin",
        """le la les de des du que qui et en un une est pour avec ne pas se son sa sur au aux à a ce cette dans par plus
        mais mon ma me je vous votre nous il elle on tu sont où comment l d j qu oui bonjour merci""",
    ),
    "it": Language(
        "Italian",
        "Latin",
        """il lo la i gli le di del della che e è in un una per con non si suo sua al a da nel come più ma mio mia mi ti
        sono molto dove posso può questo questa ho ha se o l anche ciao grazie""",
    ),
    "de": Language(
        "German",
        "Latin",
        """der die das den dem des und in im ist ein eine einen zu mit nicht von für auf sich auch es ich du sie wir ihr
        ihre mein meine wie was wo kann sind wird an aber oder so bei dass ja nein hallo danke bitte""",
    ),
    "nl": Language(
        "Dutch",
        "Latin",
        """de het een en van in is dat die te met niet voor op zijn ik je jij u uw we wij mijn hoe wat waar kan er aan
        ook maar of als bij naar was dit heeft ja nee hallo bedankt""",
    ),
    "sv": Language(
        "Swedish",
        "Latin",
        "och att det som en ett är i på av för med inte den till har de jag du vi min din hur vad var kan om men tack",
    ),
    "pl": Language(
        "Polish",
        "Latin",
        "i w z na się nie to jest że do o a jak co po ale czy dla od przez są mój moje gdzie może tak oraz dziękuję",
    ),
    "tr": Language(
        "Turkish",
        "Latin",
        "ve bir bu için ile de da ne çok daha ben sen siz mi mı nasıl nerede var yok ama gibi olarak değil merhaba",
    ),
    "fi": Language(
        "Finnish",
        "Latin",
        "ja on ei se että oli hän ovat mutta kun tai myös joka kuin niin minä sinä mitä miten kiitos",
    ),
    "id": Language(
        "Indonesian",
        "Latin",
        "yang dan di ini itu dengan untuk tidak dari ke ada saya anda kami akan bisa apa bagaimana adalah atau pada",
    ),
    "vi": Language(
        "Vietnamese", "Latin", "và của là có không được trong cho một những các với tôi bạn này để đã sẽ khi gì ở người"
    ),
    "sw": Language("Swahili", "Latin", "na ya wa kwa ni katika za la cha kuwa kama hii hiyo lakini sana yako asante"),
    "ru": Language(
        "Russian", "Cyrillic", "и в не на что я с он как это по но вы мы к у из за от для мой где если или был спасибо"
    ),
    "uk": Language(
        "Ukrainian", "Cyrillic", "і й в не на що я з він як це по але ви ми до у із за від для мій де якщо або та дякую"
    ),
    "bg": Language(
        "Bulgarian", "Cyrillic", "и в не на че аз с той как това по но вие ние е са се да за от ще или като"
    ),
    "zh": Language("Chinese", "Han"),
    "ja": Language("Japanese", "Han"),
    "ko": Language("Korean", "Hangul"),
    "ar": Language("Arabic", "Arabic", "في من على إلى أن عن مع هذا هذه التي الذي لا ما هل كيف أو هو هي و"),
    "fa": Language("Persian", "Arabic", "و در به از که این را با است برای آن یک من ما شما می"),
    "ur": Language("Urdu", "Arabic", "اور کے کی کا میں ہے ہیں سے کو پر یہ کہ ایک آپ نہیں"),
    "hi": Language("Hindi", "Devanagari", "है हैं और के की का में से को यह पर नहीं मैं आप क्या एक"),
    "mr": Language("Marathi", "Devanagari", "आहे आहेत आणि या हे हा ही व मी नाही तुम्ही काय एक"),
    "ne": Language("Nepali", "Devanagari", "छ छन् र हो यो पनि म तपाईं लागि गर्न छैन के एक"),
    "bn": Language("Bengali", "Bengali"),
    "pa": Language("Punjabi", "Gurmukhi"),
    "gu": Language("Gujarati", "Gujarati"),
    "ta": Language("Tamil", "Tamil"),
    "te": Language("Telugu", "Telugu"),
    "kn": Language("Kannada", "Kannada"),
    "ml": Language("Malayalam", "Malayalam"),
    "th": Language("Thai", "Thai"),
    "lo": Language("Lao", "Lao"),
    "km": Language("Khmer", "Khmer"),
    "my": Language("Burmese", "Myanmar"),
    "he": Language("Hebrew", "Hebrew"),
    "el": Language("Greek", "Greek"),
    "hy": Language("Armenian", "Armenian"),
    "ka": Language("Georgian", "Georgian"),
    "am": Language("Amharic", "Ethiopic"),
}

SCRIPTS = {
    script: [code for code, language in LANGUAGES.items() if language.script == script]
    for script in dict.fromkeys(language.script for language in LANGUAGES.values())
}
COMMON_WORDS = frozenset(word for language in LANGUAGES.values() for word in language.words)
